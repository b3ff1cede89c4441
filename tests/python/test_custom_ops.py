"""Ops that users register, from Python and from plugins."""

import json
import re
import subprocess

import numpy as np
import pytest
from onnx import parser

import graft
from helpers import GRAFT, ROOT, assert_close, normal

SNAKE = re.search(r"```python\n(.*?)```", (ROOT / "docs/custom-ops.md").read_text(), re.S)[1]


def model_of(graph):
    header = '<ir_version: 9, opset_import: ["": 20, "test": 1, "example": 1]>'
    return parser.parse_model(f"{header} {graph}").SerializeToString()


def applied(op, *operands, **options):
    """Through a model, with the report of that run."""
    names = [f"x{i}" for i in range(len(operands))]
    inputs = ", ".join(
        f"float[{','.join('?' * x.ndim)}] {n}" for n, x in zip(names, operands, strict=True)
    )
    model = model_of(f"g ({inputs}) => (float[] y) {{ y = {op}({', '.join(names)}) }}")
    session = graft.Session(model, **options)
    return session.run(None, dict(zip(names, operands, strict=True)))[0], session.explain()


def ops_in(report):
    return {op for step in report["steps"] for op in step["ops"]}


@pytest.fixture(params=["cpu", "opencl cpu", "opencl gpu"])
def generated(request):
    """The options of a device with generated kernels."""
    device, *shape = request.param.split()
    listing = json.loads(subprocess.check_output([GRAFT, "devices", "--json"]))
    if problem := next(each for each in listing if each["name"] == device)["problem"]:
        pytest.skip(problem)
    return {"device": device, "fallback": "error"} | ({"opencl.shape": shape[0]} if shape else {})


@pytest.fixture(scope="module")
def snake():
    assert len(SNAKE.splitlines()) < 40
    names = {}
    exec(SNAKE, names)
    return names["op"]


WAVE = """wave (float[n, 3] x) => (float[n, 3] y) <float[3] a = {1, 2, 3}> {
    y = example.snake<gain = 0.5>(x, a) }"""


def wave(x, a):
    return x + 0.5 * np.sin(a * x) ** 2 / a


def test_the_example_runs_its_kernel(snake, generated):
    snake.conform(**generated)
    x, a = normal(7, 2, 45), normal(45, seed=1) ** 2 + 0.5
    y, report = applied("example.snake<gain = 0.5>", x, a, **generated)
    assert_close(y, wave(x, a))
    assert ops_in(report) == {"custom"}


@pytest.mark.parametrize(
    ("shape", "other"),
    [((1, 4, 5), (1, 4, 1)), ((2, 3), (2, 3)), ((2, 40), (1,)), ((2, 0), (0,)), ((9,), (9,))],
)
def test_other_shapes_than_the_examples(snake, shape, other):
    x, a = normal(*shape), normal(*other, seed=1) ** 2 + 0.5
    np.testing.assert_allclose(snake(x, a, gain=np.float32(0.5)).numpy(), wave(x, a), atol=1e-5)


def test_a_second_definition_replaces_the_first():
    op = graft.register_op("test.twice", lambda x, y: x + y)
    assert op(1.0, 2.0).numpy() == 3
    graft.register_op("test.twice", lambda x, y: x * y)
    assert op(1.0, 2.0).numpy() == 2


def test_the_example_trains(snake, generated):
    x, a = normal(16, 3), np.array([1, 2, 3], np.float64)
    trainer = graft.Trainer(
        model_of(WAVE), loss="mse", optimizer=graft.optim.SGD(lr=1), **generated
    )
    trainer.step({"x": x}, x)
    slope = [
        (np.mean((wave(x, a + d) - x) ** 2) - np.mean((wave(x, a - d) - x) ** 2)) / 2e-6
        for d in 1e-6 * np.eye(3)
    ]
    np.testing.assert_allclose(a - trainer.parameters()["a"], slope, rtol=1e-3)


@pytest.mark.parametrize(
    "options",
    [{"device": "ref"}, {"provider": "library"}, {"precision": "bf16"}, {"device": "simnpu"}],
)
def test_elsewhere(snake, options):
    x, a = normal(4, 3), np.array([1, 2, 3], np.float32)
    (y,) = graft.Session(model_of(WAVE), **options).run(None, {"x": x})
    np.testing.assert_allclose(y, wave(x, a), atol=0.05 if "precision" in options else 1e-5)


def test_a_compiled_model_needs_no_definition(tmp_path, cli):
    plugin = build_plugin(
        tmp_path, 'sizeof op, "test.cube", "x", "x * x * x", .vector_kernel = CUBE'
    )
    (tmp_path / "m.onnx").write_bytes(
        model_of("g (float[5] x) => (float[5] y) { y = test.cube(x) }")
    )
    np.save(tmp_path / "x.npy", normal(5))
    assert "test.cube" in cli("run", "m.onnx", status=2).stderr
    cli("compile", "m.onnx", "-o", "m.graft", f"--set=custom_ops={plugin}")
    cli("run", "m.graft", "-i", "x=x.npy", "-o", "y.npy")
    assert_close(np.load(tmp_path / "y.npy"), normal(5) ** 3)


def test_on_tensors(snake):
    x, a = normal(4, 3), np.array([1, 2, 3], np.float32)
    assert_close(snake(x, a, gain=0.5).numpy(), wave(x, a))
    dx = graft.grad(lambda x: snake(x, a, gain=0.5).sum())(graft.tensor(x))
    assert_close(dx.numpy(), 1 + 0.5 * np.sin(2 * a * x))
    with pytest.raises(graft.Error, match="did you mean 'gain'"):
        snake(x, a, gian=1)


def test_a_gradient_beats_the_decomposition():
    through = graft.register_op("test.through", graft.ops.floor, gradient="dy * 2")
    assert graft.grad(lambda x: through(x).sum())(graft.tensor([0.5])).numpy() == [2]


TOTAL = {
    "signature": "x, weight, start=0 -> y",
    "example": "f32[s0,s1], f32[]",
    "vector_kernel": """y[row] = start;
        for (i64 i = 0; i < x_1; ++i) y[row] += x[row * x_1 + i] * weight[0];""",
    "group_kernel": """
        gk_shared[gk_item()] = 0;
        GK_SHARE(i, x_1) gk_shared[gk_item()] += x[row * x_1 + i] * weight[0];
        gk_meet();
        if (gk_item() == 0) {
          y[row] = start;
          for (int i = 0; i < ITEMS; ++i) y[row] += gk_shared[i];
        }""",
}


def test_only_kernels_and_a_type_rule(generated):
    """The weight is a constant of one element, which kernels get no buffer for."""
    total = graft.register_op("total", type_rule="reduce_sum(x, axes=[1])", **TOTAL)
    model = model_of("""g (float[n, k] x) => (float[n, 1] y) <float w = {3}> {
        t = Transpose(x)
        u = Transpose(t)
        s = test.total<start = 2>(u, w)
        y = Neg(s) }""")
    x = normal(5, 700)
    (y,) = graft.Session(model, **generated).run(None, {"x": x})
    assert_close(y, -2 - 3 * x.sum(1, keepdims=True))
    with pytest.raises(graft.Error, match="no decomposition"):
        graft.Session(model, device="ref").run(None, {"x": x})
    with pytest.raises(graft.Error, match="neither a gradient nor a decomposition"):
        graft.grad(lambda x: total(x, np.float32(1)).sum())(graft.tensor(x))


def test_several_results():
    both = graft.register_op(
        "test.both",
        lambda x: (x * 2, x.sum(-1)),
        signature="x -> twice, total",
        vector_kernel="""total[row] = 0;
        for (i64 i = row * columns; i < (row + 1) * columns; ++i)
          twice[i] = 2 * x[i], total[row] += x[i];""",
    )
    both.conform()
    twice, total = both(normal(3, 5))
    assert_close(twice.numpy(), normal(3, 5) * 2)
    assert_close(total.numpy(), normal(3, 5).sum(1))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("-x * 2 - -1 / 4", lambda x: -x * 2 + 0.25),
        ("select(x > 0, x, .5e-1 * x)", lambda x: np.where(x > 0, x, 0.05 * x)),
        ("e = exp(x); e = e / reduce_sum(e, axes=[-1]); e - softmax(x, axis=1) + 1", np.ones_like),
        ("reshape(x, shape=[size(x, 0) * 2, 3]) / size(x, -1)", lambda x: x.reshape(-1, 3) / 6),
        ("cast(cast(x * 9, to=i32), to=f32)", lambda x: np.trunc(x * 9)),
        ("scan(x, axis=axis, combine=add)", lambda x: x.cumsum(0)),
    ],
)
def test_formulas(formula, expected):
    graft.register_op("test.formula", formula, signature="x, axis=0")
    x = normal(4, 6)
    assert_close(applied("test.formula", x, device="ref")[0], expected(x))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"decomposition": "x +"}, "decomposition, character 4.*expected a name"),
        ({"decomposition": "x x"}, "expected an operator or the end"),
        ({"decomposition": "xx"}, "'xx' is not defined"),
        ({"decomposition": "sine(x)"}, "there is no op 'sine'"),
        ({"decomposition": "softmax(x)"}, "needs the attribute 'axis'"),
        ({"decomposition": "exp(x, axis=1)"}, "no attribute 'axis'"),
        ({"decomposition": "(" * 100 + "x"}, "nested more than 64"),
        ({"decomposition": "x" + "+x" * 9000}, "over 8192 characters"),
        ({"decomposition": "x", "signature": "x, x"}, "comes twice"),
        ({"decomposition": "x", "signature": "x, x_0=2.0"}, "a size of 'x'"),
        ({"decomposition": "x", "signature": "x; int z"}, "is not a name"),
        ({"decomposition": "x", "signature": "x, mode=fast"}, "must be a number"),
        ({"decomposition": "x", "example": "f32[s0], f32[s0]"}, "has 2 types"),
        ({"decomposition": "x", "example": "float[s0]"}, "is no type"),
        ({"decomposition": "x", "example": "f32[s0,...]"}, "is no type"),
        ({"decomposition": 3}, "cannot be of type int"),
        ({}, "no decomposition and no kernel"),
    ],
)
def test_bad_definitions(parts, message):
    with pytest.raises(graft.Error, match=f"(?s){message}"):
        graft.register_op("test.bad", **{"signature": "x"} | parts)


@pytest.mark.parametrize(
    ("op", "decomposition", "message"),
    [
        ("test.used", "x, x", "gives 2 values, where 1 are needed"),
        ("test.used", "matmul(x, x)", "decomposition of 'test.used'"),
        ("test.used<count = 0.5>", "x", "must be an integer"),
        ("test.used<other = 1>", "x", "attribute 'other' is not supported"),
        ("test.used", lambda x: x, "take the operands, and then the attributes"),
        ("test.used", lambda x, count: None, "returns None"),
    ],
)
def test_bad_uses(op, decomposition, message):
    graft.register_op("test.used", decomposition, signature="x, count=1")
    with pytest.raises(graft.Error, match=message):
        applied(op, normal(2, 3), device="ref")


def test_a_kernel_that_does_not_compile_is_reported(capfd):
    op = graft.register_op("test.typo", lambda x: x * 2, vector_kernel="y[0] = nothing;")
    with pytest.raises(graft.Error, match=r"(?s)failed.*nothing"):
        op.conform()
    assert_close(applied("test.typo", normal(2, 3))[0], normal(2, 3) * 2)
    assert "nothing" in capfd.readouterr().err


def build_plugin(folder, fields):
    (folder / "ops.c").write_text(f"""#include <graft/plugin.h>
        #define CUBE "for (i64 i = row * columns; i < (row + 1) * columns; ++i)" \\
                     "  y[i] = x[i] * x[i] * x[i];"
        const graft_plugin* graft_plugin_init(const graft_host* host) {{
          const graft_custom_op op = {{{fields}}};
          host->register_op(&op);
          return NULL;
        }}""")
    command = ["cc", "-shared", "-fPIC", f"-I{ROOT}/include", "ops.c", "-o", "ops.so"]
    subprocess.check_call(command, cwd=folder)
    return folder / "ops.so"


@pytest.mark.parametrize(("formula", "status"), [("x * x * x", 0), ("x * x * abs(x)", 1)])
def test_conform_checks_the_kernel_of_a_plugin(formula, status, tmp_path, cli):
    plugin = build_plugin(
        tmp_path, f'sizeof op, "test.cube", "x", "{formula}", .vector_kernel = CUBE'
    )
    arguments = ["--filter", "custom/", "--json", f"--set=custom_ops={plugin}"]
    report = json.loads(cli("conform", *arguments, status=status).stdout)
    assert (report["passed"], report["failed"]) == (1 - status, status)
    assert ("the decomposition gives" in json.dumps(report)) == bool(status)


@pytest.mark.parametrize(("name", "status"), [("Neg", 2), ("test.Neg", 0)])
def test_the_name_of_a_built_in_op_is_refused(name, status, tmp_path, cli):
    plugin = build_plugin(tmp_path, f'sizeof op, "{name}", "x", "x"')
    (tmp_path / "m.onnx").write_bytes(model_of("g (float[5] x) => (float[5] y) { y = Neg(x) }"))
    said = cli("run", "m.onnx", "--device", "ref", f"--set=custom_ops={plugin}", status=status)
    assert ("name of a built-in op" in said.stderr) == bool(status)


def test_a_plugin_with_a_bad_op_does_not_load(tmp_path, cli, classifier):
    plugin = build_plugin(tmp_path, 'sizeof op, "test.cube", "x", "x **"')
    said = cli("run", classifier, f"--set=custom_ops={plugin}", status=2).stderr
    assert re.search("ops.so.*test.cube.*expected a name", said, re.DOTALL)
