"""What stays wide in every mode: norms, coordinates, and the reach of a misfit number."""

import numpy as np
import pytest

import graft
from helpers import normal
from onnx_models import floats, model_of, run_onnxruntime
from simnpu_models import assert_near, simnpu

LEAST = np.finfo(np.float32).min
CONSTANTS = {
    "w": np.eye(8, dtype=np.float32),
    "one": np.float32(1),
    "two": np.float32(2),
    "minus_half": np.float32(-0.5),
    "zero": np.float32(0),
    "low": np.float32(-1e9),
    "least": LEAST,
    "million": np.float32(1e6),
    "eps": np.float32(1e-12),
    "last": np.array([-1]),
    "starts": np.array([0, 0]),
    "table": 1e5 + 1e4 * normal(100, 100),
}


def exact(*shape, scale=1):
    """Numbers that both halves hold."""
    return np.round(normal(*shape).clip(-3, 3) * 16) / 16 * np.float32(scale)


def model_for(body, inputs):
    used = {name: value for name, value in CONSTANTS.items() if name in body}
    return model_of(body, inputs, symbolic="Shape(" in body or "Size(" in body, **used)


def check(body, mode="fp16", share=2e-3, **inputs):
    model = model_for(body, inputs)
    session = graft.Session(model.SerializeToString(), device="ref", precision=mode)
    assert_near(session.run(None, inputs), run_onnxruntime(model, inputs), share)


@pytest.mark.parametrize(
    "body",
    [
        "y = ReduceL2(x)",
        "y = ReduceSumSquare(x)",
        "a = Abs(x) y = ReduceLogSum(a)",
        "y = LpNormalization(x)",
        "y = LpNormalization<p = 1>(x)",
        "y = MeanVarianceNormalization(x)",
        "y = GlobalLpPool(x)",
        "y = LpPool<kernel_shape = [2, 2], p = 3>(x)",
        "y = LRN<size = 3>(x)",
        "p = Pow(x, two) m = ReduceMean(p) a = Add(m, one) r = Sqrt(a) y = Div(x, r)",
    ],
)
def test_a_norm_that_is_spelt_out_does_not_overflow(body):
    check(body, x=exact(1, 3, 2, 300, scale=1024))


X, KEEP = exact(2, 8), np.array([[True] * 4 + [False] * 4, [False] * 8])
X[1] = 0
MASKED = "m = Where(keep, x, low) "


@pytest.mark.parametrize(
    "body",
    [
        MASKED + "d = Div(m, two) y = Softmax(d)",
        MASKED + "n = Neg(m) y = ReduceMax(n, last)",
        "f = Sub(one, ones) m = Mul(f, least) s = Add(x, m) y = Softmax(s)",
        "n = ReduceL2(x, last) c = Clip(n, eps) y = Div(x, c)",
        "a = Abs(x) c = Add(a, eps) t = Transpose(c) y = Log(t)",
        "a = Abs(x) c = Max(a, eps) r = Sqrt(c) i = Reciprocal(r) y = Mul(x, i)",
        "a = Abs(x) c = Add(a, eps) i = Pow(c, minus_half) y = Mul(x, i)",
        "d = Div(x, eps) y = Relu(d)",
        "m = Mul(x, million) p = MatMul(m, w) y = Relu(p)",
        "s = Shape(x) t = Slice(table, starts, s) n = Neg(t) y = Add(x, n)",
    ],
)
def test_what_a_misfit_flows_into_stays_wide(body):
    check(body, x=X, keep=KEEP, ones=KEEP.astype(np.float32))


def test_the_least_float_does_not_fit_in_bf16():
    body = "f = Sub(one, ones) m = Mul(f, least) s = Add(x, m) y = Softmax(s)"
    check(body, "bf16", x=X, ones=KEEP.astype(np.float32))


@pytest.mark.parametrize(
    "body",
    [
        MASKED + "h = Softmax(m)",
        MASKED + "h = Tanh(m)",
        MASKED + "h = Clip(m, zero, two)",
        "h = Max(x, low)",
        "m = Mul(x, million) r = Relu(m) h = Div(r, million)",
        "n = ReduceL2(x, last) c = Clip(n, eps) h = Div(x, c)",
        "a = Abs(x) c = Add(a, eps) i = Reciprocal(c) h = Mul(x, i)",
        "s = Size(x) f = Cast<to = 1>(s) h = Mul(x, f)",
    ],
)
def test_a_product_is_in_halves_once_the_range_is_back(body):
    inputs = {"x": X, "keep": KEEP}
    model = model_for(body + " y = MatMul(h, w)", inputs)
    session = simnpu(model.SerializeToString(), "library", precision="fp16")
    assert_near(session.run(None, inputs), run_onnxruntime(model, inputs), 2e-3)


def test_a_size_may_outgrow_a_half():
    model = model_for("p = MatMul(x, w) s = Size(x) f = Cast<to = 1>(s) y = Div(p, f)", {"x": X})
    session = graft.Session(model.SerializeToString(), device="ref", precision="fp16")
    for rows in (4, 9000):
        x = exact(rows, 8, scale=1024)
        assert_near(session.run(None, {"x": x}), [x / x.size], 2e-3)


@pytest.mark.parametrize("mode", ["fp32", "fp16"])
@pytest.mark.parametrize("constant", [1e100, 1e-100])
def test_a_double_that_does_not_fit_stays_one(mode, constant):
    inputs = {"x": X.astype(np.float64)}
    model = model_of("m = Mul(x, c) y = Abs(m)", inputs, c=np.float64(constant))
    session = graft.Session(model.SerializeToString(), device="ref", precision=mode)
    assert np.array_equal(session.run(None, inputs)[0], np.abs(inputs["x"] * constant))


@pytest.mark.parametrize("mode", ["fp16", "mixed_fp16"])
@pytest.mark.parametrize(
    "body",
    [
        "y = GridSample(image, grid)",
        'y = GridSample<mode = "nearest">(image, grid)',
        'y = GridSample<mode = "cubic", padding_mode = "reflection">(image, grid)',
        "y = RoiAlign<output_height = 2, output_width = 7, sampling_ratio = 2>(image, boxes, i)",
    ],
)
def test_coordinates_are_not_rounded(body, mode):
    """They come from products, which are exact here, and so start out in halves."""
    inputs = {
        "image": exact(1, 1, 3, 1333),
        "points": exact(1, 4, 4, 2, scale=0.25),
        "corners": floats([1200, 0, 1254, 2]),
        "i": np.array([0]),
        "e2": np.eye(2, dtype=np.float32),
        "e4": np.eye(4, dtype=np.float32),
    }
    check(f"grid = MatMul(points, e2) boxes = MatMul(corners, e4) {body}", mode, 4e-3, **inputs)


def fallbacks(body, x, w, **options):
    model = model_of(body, {"x": x}, w=w).SerializeToString()
    session = simnpu(model, fallback="allow", simnpu_speeds="off", **options)
    session.run(None, {"x": x})
    return [(each["op"], each["reason"]) for each in session.explain()["fallbacks"]]


def test_a_fallback_tells_of_the_weight_that_does_not_fit():
    w = np.full((8, 3), 1e6, np.float32)
    ((_, reason),) = fallbacks("y = MatMul(x, w)", X, w, precision="mixed_fp16")
    assert "constant f32[8,3] reaches 1e+06, which does not fit in f16" in reason
    assert "try precision" not in reason


def test_a_cast_that_falls_back_is_not_taken_for_its_op():
    body, x, w = "p = MatMul(x, w) y = Relu(p)", X.astype(np.float64), np.eye(8)
    for mode, ops in [("fp16", "a cast for {}"), ("keep", "{}")]:
        listed = [op for op, _ in fallbacks(body, x, w, precision=mode)]
        assert listed == [ops.format("MatMul"), ops.format("Relu")]


@pytest.mark.parametrize("mode", ["keep", "mixed_bf16"])
def test_a_refusal_suggests_the_mode_that_would_help(mode):
    model = model_for("y = MatMul(x, w)", {"x": X}).SerializeToString()
    with pytest.raises(graft.Error, match="try precision=mixed_fp16"):
        simnpu(model, precision=mode).run(None, {"x": X})
