"""grad, jit, cond and while_loop."""

import numpy as np
import onnx
import onnxruntime
import pytest

import graft
from graft import ops
from helpers import assert_close, normal


def doubles(*shape, seed=0):
    return normal(*shape, seed=seed).astype(np.float64)


def cnn(p, x):
    x = ops.max_pool(ops.relu(ops.conv(x, p["w"], padding=1) + p["b"][:, None, None]), 2)
    return ops.cross_entropy(ops.average_pool(x, 2).reshape(x.shape[0], -1), [1, 0])


def attention(p, x):
    h = ops.layer_norm(x + p["table"][[0, 2, 2]], p["scale"])
    weights = ops.softmax(h @ p["w"] @ h.transpose(0, 2, 1) * h.shape[-1] ** -0.5)
    return (ops.gelu(weights @ h)[:, ::-2] ** 2).mean()


CASES = {
    "cnn": (cnn, {"w": doubles(4, 2, 3, 3), "b": doubles(4)}, doubles(2, 2, 4, 6, seed=3)),
    "attention": (
        attention,
        {"table": doubles(5, 4), "scale": doubles(4), "w": doubles(4, 4), "unused": doubles(2)},
        doubles(2, 3, 4, seed=3),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_eager_and_jit_agree_with_finite_differences(case):
    function, parameters, x = CASES[case]
    x = graft.tensor(x)
    fast = graft.jit(function)
    ways = [graft.grad(function), graft.jit(graft.grad(function)), graft.grad(fast)]
    gradients = [way(parameters, x) for way in ways]
    for name, value in parameters.items():
        direction = doubles(*value.shape, seed=9)
        above, below = (fast(parameters | {name: value + h * direction}, x) for h in (1e-6, -1e-6))
        for each in gradients:
            slope = (each[name].numpy() * direction).sum()
            assert slope == pytest.approx(float(above - below) / 2e-6, abs=1e-7)
            np.testing.assert_allclose(each[name], gradients[0][name], atol=1e-12)


@pytest.fixture(params=["eager", "jit"])
def run(request):
    return graft.jit if request.param == "jit" else lambda function: function


def test_gradients_nest(run):
    third = graft.grad(graft.grad(graft.grad(lambda x: ops.sin(x) * x)))
    assert float(run(third)(np.float64(0.5))) == pytest.approx(-3 * np.sin(0.5) - 0.5 * np.cos(0.5))
    # The inner gradient is by y alone, although x has the same value.
    mixed = graft.grad(lambda x: x * graft.grad(lambda y: x + y)(x))
    assert float(run(mixed)(3.0)) == 1


def test_several_arguments_and_aux(run):
    both = graft.value_and_grad(lambda a, b: ((a * b).sum(), {"b": b}), (0, 1), has_aux=True)
    (value, aux), (da, db) = run(both)(normal(3), normal(2, 3))
    assert float(value) == pytest.approx((normal(3) * normal(2, 3)).sum())
    assert_close(aux["b"].numpy(), normal(2, 3))
    assert_close(da.numpy(), normal(2, 3).sum(0))
    assert_close(db.numpy(), np.tile(normal(3), (2, 1)))


def test_what_is_not_picked_or_is_stopped_has_no_gradient(run):
    def function(x):
        return (ops.where(x > 0, ops.sqrt(x), 0) + x * ops.stop_gradient(x)).sum()

    assert run(graft.grad(function))(np.float32([4, 0, -1])).numpy().tolist() == [4.25, 0, -1]


def test_elsewhere_an_infinite_slope_gives_nan_as_in_pytorch(run):
    gradient = run(graft.grad(lambda x: ops.log(x)[1:].sum()))(np.float32([0, 1, 2]))
    np.testing.assert_equal(gradient.numpy(), [np.nan, 1, 0.5])


def test_a_size_can_be_looked_up(run):
    function = run(lambda x: x.sum() * {3: 1.0}.get(x.shape[0], 9.0))
    assert [float(function(graft.tensor([1.0] * n))) for n in (3, 2)] == [3, 18]


def test_a_gradient_passes_casts_and_devices():
    gradient = graft.grad(lambda x: (x.to("simnpu").astype("float16") * 3).sum())(normal(4))
    assert (gradient.device, gradient.dtype) == ("cpu", "float32")
    assert gradient.numpy().tolist() == [3] * 4


def test_eager_gradients_follow_python_branches_and_loops():
    def function(x):
        return graft.while_loop(lambda y: y < 10, lambda y: y * x, x) if x > 1 else -x

    assert [float(graft.grad(function)(x)) for x in (2.0, 0.5)] == [32, -1]


def test_new_sizes_and_floats_compile_nothing():
    fast = graft.jit(lambda x, w, rate, power=2: (x @ w).sum(1) ** power * rate / x.shape[0])
    for rows, rate in [(4, 0.5), (7, 0.25), (30, 2.0)]:
        x, w = normal(rows, 5), normal(5, 3)
        assert_close(fast(x, w, rate).numpy(), (x @ w).sum(1) ** 2 * rate / rows)
    assert fast.stats()["programs"] == 1
    assert_close(fast(x, w, 1.0, power=3).numpy(), (x @ w).sum(1) ** 3 / rows)
    assert fast.explain()["fallbacks"] == []


def test_a_branch_on_a_size_is_traced_again():
    fast = graft.jit(lambda x: x + 1 if x.shape[0] > 3 else x - 1)
    assert [float(fast(np.zeros(n, np.float32))[0]) for n in (5, 2, 6)] == [1, -1, 1]


def test_jit_takes_options():
    fast = graft.jit(device="simnpu", precision="mixed_fp16", fallback="error")(lambda a: a @ a)
    result = fast(normal(32, 32))
    assert result.device == "simnpu"
    np.testing.assert_allclose(result, normal(32, 32) @ normal(32, 32), atol=0.05)


def newton(a):
    """Square roots, each of whose rounds has a loop of its own."""

    def improve(state):
        x = graft.while_loop(
            lambda s: s[0] < 2, lambda s: (s[0] + 1, (s[1] + a / s[1]) / 2), (0, state["x"])
        )[1]
        return {"rounds": state["rounds"] + 1, "x": x}

    def is_off(state):
        return abs(state["x"] ** 2 - a).max() > 1e-3

    last = graft.while_loop(is_off, improve, {"x": a * 0 + 1, "rounds": 0})
    return graft.cond(a.min() > 1, lambda: last["x"], lambda: -last["x"]), last["rounds"]


def test_control_flow_runs_and_saves(tmp_path):
    fast = graft.jit(newton)
    fast.save(tmp_path / "newton.onnx", np.float32([4, 9]))
    onnx.checker.check_model(tmp_path / "newton.onnx", full_check=True)
    peer = onnxruntime.InferenceSession(tmp_path / "newton.onnx")
    for a, sign in [([4, 9], 1), ([400, 0.25, 2], -1), ([1], -1)]:
        a = np.float32(a)
        results = [newton(graft.tensor(a)), fast(a), peer.run(None, {"a": a})]
        for roots, rounds in results:
            np.testing.assert_allclose(roots, sign * np.sqrt(a), atol=1e-3)
            assert int(rounds) == int(results[0][1])


def test_a_size_that_the_function_fixes_is_saved_as_fixed(tmp_path):
    rows_apart = graft.jit(lambda x: sum(x[i] for i in range(x.shape[0])))
    rows_apart.save(tmp_path / "f.onnx", np.ones((3, 5), np.float32))
    rows, columns = graft.Session(tmp_path / "f.onnx").get_inputs()[0].shape
    assert rows == 3 and isinstance(columns, str)


def test_a_saved_gradient_runs_on_onnx_runtime_at_other_sizes(tmp_path):
    w = graft.tensor(normal(5, 3))
    fast = graft.jit(graft.grad(lambda x: ops.tanh(x @ w)[1:].mean()))
    fast.save(tmp_path / "g.onnx", normal(4, 5))
    (theirs,) = onnxruntime.InferenceSession(tmp_path / "g.onnx").run(None, {"x": normal(9, 5)})
    assert_close(fast(normal(9, 5)).numpy(), theirs)


def leak(x):
    kept = []
    graft.jit(lambda y: kept.append(y * 2) or y)(x)
    return kept[0] + 1


# fmt: off
MISTAKES = [
    (graft.jit(lambda x: x if x.sum() > 0 else -x), r"graft\.cond, graft\.while_loop"),
    (graft.jit(lambda x: np.exp(x)), "no elements yet"),
    (graft.jit(lambda x: x[x > 0]), "no elements yet"),
    (graft.jit(lambda x: None), "returns no tensor"),
    (graft.jit(lambda x: graft.cond(x[0] > 0, lambda: x, lambda: x[1:])), "branches differ"),
    (graft.jit(lambda x: graft.while_loop(lambda y: y > 0, abs, x)), "must be one number"),
    (graft.jit(graft.grad(lambda x: graft.while_loop(lambda y: y < 9, ops.exp, x[0]))),
     "no gradient"),
    (graft.grad(lambda x: x * 2), "must be one float"),
    (graft.grad(lambda x: np.sum(np.exp(x))), "lose this tensor's gradient"),
    (graft.grad(lambda x: graft.jit(lambda y: y * x)(1.0).sum()), "pass it as an argument"),
    (graft.grad(lambda x: x.sum(), argnums=1), "argnums is 1"),
    (lambda x: graft.grad(lambda n: n.sum())(x.astype("int32")), "has no gradient"),
    (lambda x: graft.jit(lambda x, part: x[part])(x, {1}), "neither data nor a constant"),
    (leak, "after its function had returned"),
]
# fmt: on


@pytest.mark.parametrize(("function", "message"), MISTAKES, ids=[m for _, m in MISTAKES])
def test_mistakes(function, message):
    with pytest.raises(graft.Error, match=message):
        function(graft.tensor(normal(3)))


def test_the_functions_own_exception_comes_through():
    with pytest.raises(ZeroDivisionError):
        graft.jit(lambda x: 1 // 0)(normal(3))


def test_jit_takes_its_device_from_a_config_file(tmp_path):
    (tmp_path / "options.json").write_text('{"device": "ref"}')
    double = graft.jit(lambda x: x * 2, config=tmp_path / "options.json")
    assert double(np.ones(3, np.float32)).device == "ref"


def test_a_traced_loop_may_test_for_nan():
    def count(x):
        return graft.while_loop(lambda v: v.sum() < 10, lambda v: ops.where(v != v, 0.0, v) + 1, x)

    assert graft.jit(count)(graft.tensor(np.zeros(2, np.float32))).numpy().tolist() == [5, 5]
