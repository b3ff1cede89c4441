"""The precision modes: what each rounds, what none does, and whole models in halves."""

import json

import ml_dtypes
import numpy as np
import onnxruntime
import pytest

import graft
from engines import read_inputs
from helpers import EXPORTED, ROOT, normal
from onnx_models import floats, model_of
from simnpu_models import KINDS, RESNET, TRANSFORMER, assert_near, images, sentences, simnpu
from test_models import sentences as padded_sentences

HALVES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}
X, W = normal(5, 19), normal(19, 7, seed=1)


def rounded(x, half="f16"):
    with np.errstate(over="ignore"):
        return x.astype(HALVES[half]).astype(np.float32)


def compute(body, x=X, weights=None, **options):
    """The first output, and the report."""
    model = model_of(body, {"x": x}, **(weights or {"w": W})).SerializeToString()
    session = graft.Session(model, **{"device": "ref", **options})
    return session.run(None, {"x": x})[0], session.explain()


def product(operands, result, x=X, w=W):
    exact = rounded(x, operands).astype(np.float64) @ rounded(w, operands)
    return rounded(exact, result)


def assert_rounded_as(actual, expected):
    """Sums in another order may round the other way, but not often."""
    assert actual.dtype == np.float32
    assert np.isclose(actual, expected, rtol=1e-6, atol=1e-6).mean() > 0.9


def reasons(report):
    return "\n".join(change["reason"] for change in report["changes"])


# What a matmul's operands and result are rounded to, on the host and on simnpu.
WIDE, F16, BF16, MIXED = ("f32", "f32"), ("f16", "f16"), ("bf16", "bf16"), ("f16", "f32")
MODES = {
    **dict.fromkeys(["keep", "origin", "must_keep_origin_dtype", "fp32"], (WIDE, WIDE)),
    **dict.fromkeys(["fp16", "force_fp16", "allow_fp32_to_fp16"], (F16, F16)),
    **dict.fromkeys(["mixed_fp16", "mixed_float16", "allow_mix_precision"], (F16, F16)),
    "allow_mix_precision_fp16": (F16, F16),
    **dict.fromkeys(["bf16", "mixed_bf16", "mixed_bfloat16"], (BF16, WIDE)),
    "allow_mix_precision_bf16": (BF16, WIDE),
    "allow_fp32_to_bf16": (WIDE, WIDE),
    **dict.fromkeys(["cube_fp16in_fp32out", "force_fp32"], (MIXED, MIXED)),
}


def test_every_mode_is_tested(cli):
    options = {option["name"]: option for option in json.loads(cli("options", "--json").stdout)}
    assert set(options["precision"]["choices"]) == set(MODES)


@pytest.mark.parametrize("mode", MODES)
def test_what_a_mode_rounds_in_a_product(mode):
    host = "ref" if "mix" in mode and MODES[mode][0] == BF16 else "cpu"  # See the next test.
    for device, types in zip([host, "simnpu"], MODES[mode], strict=True):
        y, report = compute("y = MatMul(x, w)", device=device, precision=mode, fallback="allow")
        assert_rounded_as(y, product(*types))
        assert bool(report["fallbacks"]) == (device == "simnpu" and types == WIDE)


def test_without_bf16_instructions_the_mixed_mode_rounds_only_weights():
    portable = {"device": "cpu", "cpu.isa": "portable", "precision": "mixed_bf16"}
    y, _ = compute("y = MatMul(x, w)", **portable)
    assert_rounded_as(y, product("f32", "f32", w=rounded(W, "bf16")))
    y, _ = compute("y = MatMul(x, w)", precision_ops="MatMul=allow", **portable)
    assert_rounded_as(y, product(*BF16))


def test_with_bf16_instructions_the_mixed_mode_rounds_data_too():
    x, w = X[:, :18].copy(), W[:18]
    emulated = {"device": str(ROOT / "build/lib/emulated.so"), "emulated.isa": "neon_bf16"}
    try:
        y, _ = compute("y = MatMul(x, w)", x, {"w": w}, precision="mixed_bf16", **emulated)
    except graft.Error as error:
        if "cannot find" not in str(error):
            raise
        pytest.skip(str(error))
    assert_rounded_as(y, product(*BF16, x, w))


def test_ascends_name_for_the_option():
    y, _ = compute("y = MatMul(x, w)", precision_mode="Allow_Mix_Precision")
    assert_rounded_as(y, product(*F16))


@pytest.mark.parametrize("device", ["ref", "cpu", "simnpu"])
def test_an_op_follows_its_operands(device):
    x, one = np.full((2, 2), 20000, np.float32), {"w": np.ones((2, 2), np.float32)}
    after_product = "p = MatMul(x, w) y = Add(p, p)"
    for body, options, expected in [
        (after_product, {}, np.inf),
        (after_product, {"precision_ops": "Add=deny"}, 80000),
        ("p = MatMul(x, w) q = Add(p, x) y = Add(q, q)", {}, 120000),
        ("p = Add(x, x) y = Add(p, p)", {}, 80000),
        ("p = Add(x, x) y = Add(p, p)", {"precision_ops": "add=allow"}, np.inf),
        ("p = MatMul(x, w) y = Mul(p, p)", {}, 1.6e9),
        ("p = MatMul(x, w) h = Cast<to=10>(p) wide = Cast<to=1>(h) y = Add(wide, wide)", {}, 80000),
    ]:
        y, _ = compute(body, x, one, device=device, precision="mixed_fp16", **options)
        assert y.tolist() == [[expected] * 2] * 2, body


@pytest.mark.parametrize(
    "options",
    [
        {"precision": "fp16"},
        {"precision": "mixed_fp16"},
        {"precision": "mixed_fp16", "precision_ops": "ReduceMean=allow,LayerNormalization=allow"},
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", KINDS)
def test_sums_and_norms_accumulate_in_fp32(kind, options):
    x = np.resize(floats(300, 900), (1, 5000))
    body = "y = ReduceMean(x) y1 = LayerNormalization(x, w)"
    model = model_of(body, {"x": x}, w=np.ones(5000, np.float32)).SerializeToString()
    mean, normalised = simnpu(model, kind, **options).run(None, {"x": x})
    assert mean.item() == 600
    np.testing.assert_allclose(normalised, (x - 600) / 300, atol=1e-3)


@pytest.mark.parametrize("mode", ["fp16", "mixed_fp16"])
@pytest.mark.parametrize(
    ("op", "constant"),
    [("Add", floats(1e5)), ("Mul", floats(1e-9)), ("Add", np.full((900, 5, 7), 7e4, np.float32))],
)
def test_a_constant_that_does_not_fit_is_not_narrowed(op, constant, mode):
    y, report = compute(
        f"p = MatMul(x, w) y = {op}(p, c)", X, {"w": W, "c": constant}, precision=mode
    )
    p = product(*F16)
    np.testing.assert_allclose(y, p + constant if op == "Add" else p * constant, rtol=1e-6)
    assert "does not fit in f16" in reasons(report)


def test_weights_that_do_not_fit_keep_their_product_wide():
    w = W * np.float32(1e5)
    y, _ = compute("y = MatMul(x, w)", X, {"w": w}, precision="mixed_fp16")
    assert_near([y], [X @ w], 1e-6)


@pytest.mark.parametrize("mode", ["fp16", "bf16"])
def test_positions_are_not_rounded(mode):
    x = np.array([[3001], [4097]])
    body = "p = Cast<to=1>(x) angles = MatMul(p, w) y = Sin(angles)"
    y, _ = compute(body, x, {"w": floats(1, 0.37)[None]}, precision=mode, device="cpu")
    np.testing.assert_allclose(y, np.sin(x.astype(np.float32) * floats(1, 0.37)), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_mask_of_the_least_float_leaves_no_nan(kind):
    inputs = sentences(2)
    inputs["mask"][1] = np.finfo(np.float32).min
    actual = simnpu(TRANSFORMER, kind, precision="mixed_fp16").run(None, inputs)
    assert_near(actual, onnxruntime.InferenceSession(TRANSFORMER).run(None, inputs), 4e-3)


def test_fp32_lowers_doubles():
    x = np.array([1 + 2.0**-40])
    assert compute("y = Mul(x, x)", x, precision="fp32")[0].tolist() == [1]
    assert compute("y = Mul(x, x)", x, precision="mixed_fp16")[0].tolist() == (x * x).tolist()


def test_a_node_beats_its_type():
    body = "[first] y = MatMul(x, w) n = Neg(x) [second] y1 = MatMul(n, w)"
    model = model_of(body, {"x": X}, w=W).SerializeToString()
    session = graft.Session(model, device="ref", precision_ops=["matmul=bf16", "second=fp16"])
    first, second = session.run(None, {"x": X})
    assert_rounded_as(first, product(*BF16))
    assert_rounded_as(second, -product(*F16))


def test_denying_additions_leaves_attention_on_the_device():
    session = simnpu(TRANSFORMER, precision="mixed_fp16", precision_ops="Add=deny,Softmax=deny")
    session.run(None, sentences(2))
    assert any("attention" in step["ops"] for step in session.explain()["steps"])


@pytest.mark.parametrize("device", ["cpu", "simnpu"])
def test_the_first_products_of_a_deep_model_stay_exact(device):
    """The later ones multiply by a power of two, and the last sum would show any rounding."""
    x = floats([1 + 2**-13, 1], [2 + 2**-12, 2])
    weights = {"w": floats([1 + 2**-12, 0], [-1, 0]), "two": 2 * np.eye(2, dtype=np.float32)}
    body = "p0 = MatMul(x, w) " + " ".join(f"p{i + 1} = MatMul(p{i}, two)" for i in range(20))
    weights["half"] = weights["two"] / 4
    deep = (
        body + " ".join(f" p{i + 1} = MatMul(p{i}, half)" for i in range(20, 40)) + " y = Neg(p40)"
    )
    options = {"device": device, "precision": "mixed_fp16", "fallback": "error"}
    y, _ = compute(deep, x, weights, **options)
    np.testing.assert_allclose(y, -x @ weights["w"], rtol=2e-3)
    assert not compute(deep, x, weights, precision_ops="MatMul=allow", **options)[0].any()
    assert not compute(body + " y = Neg(p20)", x, weights, **options)[0].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "mixed_fp61"}, "did you mean 'mixed_fp16'"),
        ({"precision_ops": "Add"}, "'Add' in precision_ops(.|\n)*Add=deny"),
        ({"precision_ops": "Add=denny"}, "did you mean 'deny'"),
        ({"precision_ops": "Add=allow"}, "precision is 'keep'(.|\n)*mixed_fp16"),
        ({"precision_ops": "Add=fp16,Add=fp32"}, "contradicts 'Add=fp16'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(graft.Error, match=message):
        compute("y = MatMul(x, w)", **options)


def test_a_name_that_nothing_has_is_warned_of(cli, classifier):
    result = cli("run", classifier, "--set", "precision_ops=Tahn=fp16,Conv=fp16")
    assert "'Tahn=fp16' in precision_ops: no op type or node 'Tahn'" in result.stderr
    assert "Conv" not in result.stderr


def test_explain_says_why(cli, classifier):
    flags = [
        "--device",
        "simnpu",
        "--set",
        "precision=mixed_fp16",
        "--set",
        "precision_ops=Tanh=deny",
    ]
    report = json.loads(cli("explain", classifier, "--json", *flags).stdout)
    kinds = [change["kind"] for change in report["changes"]]
    assert (kinds.count("cast"), kinds.count("conversion")) == (4, 2)
    assert (report["casts"], report["conversions"]) == (4, 2)
    text = cli("explain", classifier, *flags).stdout
    for words in ["on the allow list", "'Tanh=deny' in precision_ops", "the output 'logits' is"]:
        assert words in reasons(report)
        assert words in text


@pytest.mark.parametrize("kind", [*KINDS, None])
@pytest.mark.parametrize("mode", ["mixed_fp16", "fp16", "allow_fp32_to_fp16", "force_fp32"])
def test_small_models_run_wholly_on_simnpu(mode, kind):
    for model, inputs in [(RESNET, images(2)), (TRANSFORMER, sentences(2))]:
        actual = simnpu(model, kind, precision=mode).run(None, inputs)
        assert_near(actual, onnxruntime.InferenceSession(model).run(None, inputs), 4e-3)


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["auto", *KINDS])
@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2", "bert_base"])
def test_benchmark_models_in_mixed_fp16(name, provider):
    path = EXPORTED / f"{name}.onnx"
    session, inputs = simnpu(path, precision="mixed_fp16", provider=provider), read_inputs(path)
    assert_near(
        session.run(None, inputs), onnxruntime.InferenceSession(path).run(None, inputs), 2e-2
    )
    assert name != "resnet50" or session.explain()["conversions"] <= 4


def test_minilm_keeps_its_embeddings(minilm):
    session, rival = simnpu(minilm, precision="mixed_fp16"), onnxruntime.InferenceSession(minilm)
    for inputs in [padded_sentences(1, 9), padded_sentences(12, 13)]:
        ours, theirs = (
            (each.run(None, inputs)[0] * inputs["attention_mask"][..., None]).sum(1)
            for each in (session, rival)
        )
        lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        assert ((ours * theirs).sum(1) / lengths).min() > 0.999
