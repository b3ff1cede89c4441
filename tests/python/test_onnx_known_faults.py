"""Small graphs that other engines got wrong."""

import numpy as np
import pytest

from onnx_models import floats, model_of, run

FAULTS = {
    "a cast to integers is not merged away": (
        "i = Cast<to=6>(x) y = Cast<to=9>(i)",
        {"x": floats(-0.2, -0.1, 0, 0.1, 1.5)},
        {},
        [np.array([False, False, False, False, True])],
    ),
    "a cast to halves is not merged away": (
        "h = Cast<to=10>(x) y = Cast<to=1>(h)",
        {"x": floats(1e-12, 123456.7)},
        {},
        [floats(0, np.inf)],
    ),
    "zero padding is not folded into a max pool": (
        "p = Pad(x, pads) y = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(p)",
        {"x": np.full((1, 1, 2, 2), -1, np.float32)},
        {"pads": [0, 0, 1, 1, 0, 0, 1, 1]},
        [np.zeros((1, 1, 2, 2), np.float32)],
    ),
    "merged reshapes keep the meaning of 0": (
        "r = Reshape(x, first) y = Reshape<allowzero=1>(r, second)",
        {"x": np.zeros((0, 6, 2), np.float32)},
        {"first": [3, 2, -1], "second": [0, 0, 3]},
        [np.zeros((0, 0, 3), np.float32)],
    ),
    "two unnamed sizes are not taken as equal": (
        "n = Neg(a) s = ReduceSum(n) t = Add(b, s) y = Neg(t)",
        {"a": floats(1, 2), "b": floats(10, 20, 30, 40)},
        {},
        [floats(-7, -17, -27, -37)],
    ),
    "a layer norm spelled out in halves does not overflow": (
        """m = ReduceMean(x) d = Sub(x, m) q = Mul(d, d) v = ReduceMean(q) r = Sqrt(v)
           y = Div(d, r)""",
        {"x": np.array([800, -800, 800, -800], np.float16)},
        {},
        [np.array([1, -1, 1, -1], np.float16)],
    ),
    "a layout change keeps the user's transpose": (
        "c = Conv(x, two) t = Transpose<perm=[0, 1, 3, 2]>(c) y = Conv(t, three)",
        {"x": np.arange(6, dtype=np.float32).reshape(1, 1, 2, 3)},
        {"two": floats([[[2]]]), "three": floats([[[3]]])},
        [floats(0, 18, 6, 24, 12, 30).reshape(1, 1, 3, 2)],
    ),
    "a fusion remembers a second reader": (
        "s = Mul(x, two) y = MatMul(s, ones) y1 = Relu(s)",
        {"x": floats([1, 2])},
        {"two": np.float32(2), "ones": floats([1], [1])},
        [floats([6]), floats([2, 4])],
    ),
}


@pytest.mark.parametrize("device", ["ref", "cpu"])
@pytest.mark.parametrize("symbolic", [False, True], ids=["fixed", "symbolic"])
@pytest.mark.parametrize("fault", FAULTS)
def test_known_faults(fault, symbolic, device):
    body, inputs, weights, expected = FAULTS[fault]
    actual = run(model_of(body, inputs, symbolic=symbolic, **weights), inputs, device)
    for ours, right in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, right, strict=True)
