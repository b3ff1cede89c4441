"""Small ONNX models written as text, and comparisons with ONNX Runtime."""

import re

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper, parser

import graft
from helpers import normal

DEVICES = ["ref", pytest.param("cpu", marks=pytest.mark.slow)]
"""For the large tables: each case costs the cpu device a compilation."""


IMAGE = normal(2, 4, 7, 6)


def case(body, x=IMAGE, opset=20, **weights):
    """A row of a table of models whose one input is `x`."""
    return pytest.param(body, x, opset, weights, id=" ".join(f"{body} opset {opset}".split()))


def model_of(body, inputs, opset=20, symbolic=False, **weights):
    """A model whose outputs are the results named `y`, `y1` and so on, with no declared types.

    `inputs` holds an example of each. With `symbolic`, each of their axes may vary by itself.
    """
    outputs = dict.fromkeys(re.findall(r"\by\d*\b", body))
    model = parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]> g () => () {{ {body} }}'
    )
    for name, x in inputs.items():
        element = helper.np_dtype_to_tensor_dtype(x.dtype)
        shape = [None] * x.ndim if symbolic else x.shape
        model.graph.input.append(helper.make_tensor_value_info(name, element, shape))
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs)
    for name, weight in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(weight), name))
    return model


def run(model, inputs, device="ref"):
    return graft.Session(model.SerializeToString(), device=device).run(None, inputs)


def run_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def assert_same(actual, expected):
    """Floats within 1e-5 of the largest finite expected value, and all else exactly."""
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind == "f":
            largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * float(largest))
        else:
            np.testing.assert_array_equal(ours, theirs)


def floats(*numbers):
    return np.array(numbers, np.float32)
