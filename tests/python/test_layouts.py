"""Tiled layouts on simnpu: who works on them, what they cost, and that padding stays out."""

import numpy as np
import pytest

from helpers import normal
from onnx_models import model_of, run_onnxruntime
from simnpu_models import RESNET, assert_near, images, simnpu, weights

PROVIDERS = ["auto", "library", "graph"]


def run(body, x, provider, **constants):
    """Checks the outputs, and gives the report."""
    model = model_of(body, {"x": x}, symbolic=True, **constants)
    session = simnpu(model.SerializeToString(), precision="mixed_fp16", provider=provider)
    assert_near(session.run(None, {"x": x}), run_onnxruntime(model, {"x": x}), 4e-3)
    return session.explain()


def test_the_matrix_unit_gets_its_tiles():
    session = simnpu(RESNET, precision="mixed_fp16")
    session.run(None, images(2))
    report = session.explain()
    for op, layout, count in [("conv", "{NC1HWC0}", 4), ("matmul", "{FRACTAL_NZ}", 1)]:
        steps = [step for step in report["steps"] if op in step["ops"]]
        assert [step["provider"] for step in steps] == ["library"] * count
        assert all(step["outputs"][0].endswith(layout) for step in steps)
    # The weights are converted already, and the two conversions that are left are fused.
    assert report["conversions"] == 2
    assert all(len(report["steps"][change["step"]]["ops"]) > 1 for change in report["changes"])


# Between two products, on tiles of which most is padding.
BETWEEN = {
    "max over negatives": "n = Neg(p) m = ReduceMax(n, axes) q = Sub(p, m)",
    "min over positives": "m = ReduceMin(p, axes) q = Mul(p, m)",
    "exp of padding": "q = Exp(p)",
    "log of padding": "q = Log(p)",
    "quotient of paddings": "q = Div(p, p)",
    "sum of exponentials": "e = Exp(p) s = ReduceSum(e, axes) q = Div(e, s)",
    "mean": "m = ReduceMean(p, axes) q = Sub(p, m)",
    "product": "m = ReduceProd(p, axes) q = Add(p, m)",
    "softmax": "q = Softmax<axis=1>(p)",
    "bias": "q = Add(p, one)",
}


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("op", ["Conv", "MatMul"])
@pytest.mark.parametrize("case", BETWEEN)
def test_padding_never_leaks(case, op, provider):
    image = (1, 1) if op == "Conv" else ()
    x = np.abs(normal(*((2, 19, 5, 3) if image else (21, 19)))) + 1
    constants = {"w": np.abs(normal(19, 19, *image)) / 25, "v": normal(19, 19, *image, seed=1)}
    constants |= {"axes": np.array([1]), "one": np.ones((19, *image), np.float32)}
    report = run(f"p = {op}(x, w) {BETWEEN[case]} y = {op}(q, v)", x, provider, **constants)
    assert report["conversions"] == 2


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_slice_of_tiles_has_clean_padding(provider):
    body = "p = Conv(x, w) q = Slice(p, start, end, axis) y = Conv(q, v)"
    ends = {"start": np.array([0]), "end": np.array([18]), "axis": np.array([1])}
    run(body, normal(1, 3, 4, 4), provider, **ends, **weights(w=(20, 3, 1, 1), v=(4, 18, 1, 1)))


@pytest.mark.parametrize("provider", PROVIDERS)
def test_readers_share_a_conversion(provider):
    body = "a = MatMul(x, u) b = MatMul(x, v) c = MatMul(x, w) d = Add(a, b) y = Mul(d, c)"
    constants = weights(u=(40, 24), v=(40, 24), w=(40, 24))
    assert run(body, normal(33, 40), provider, **constants)["conversions"] == 2


def test_a_conversion_goes_where_the_tensor_is_small():
    body = "p = Conv(x, w) e = Relu(p) y = ReduceMax(e, axes)"
    report = run(
        body, normal(4, 16, 64, 64), "library", axes=np.array([3]), **weights(w=(16, 16, 1, 1))
    )
    last = [change for change in report["changes"] if change["kind"] == "conversion"][-1]
    assert last["from"] == "f16[4,16,64,1]{NC1HWC0}"


def test_a_cast_moves_ahead_of_movement():
    body = "t = Transpose(x) y = MatMul(t, w)"
    report = run(body, normal(512, 256), "library", **weights(w=(512, 16)))
    (transposition,) = [step for step in report["steps"] if "transpose" in step["ops"]]
    assert transposition["outputs"][0].startswith("f16")
