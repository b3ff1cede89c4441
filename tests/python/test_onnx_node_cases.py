"""Every op in the importer's tables passes the onnx package's own cases for it."""

import re
import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner

import graft
from helpers import ONNX_TYPES, ROOT
from onnx_models import DEVICES, run, run_onnxruntime

OPS = sorted(
    op
    for source in (ROOT / "src/import/onnx/ops").glob("*.cpp")
    for op in re.findall(r'^    \{"(\w+)",', source.read_text().partition("table[]")[2], re.M)
    # Their cases give or take more than tensors. test_onnx_flow.py covers them.
    if not re.search("Sequence|Optional", op)
)

REFUSED = {
    r"test_(batchnorm_.*_training_mode|training_dropout(_default)?(_mask)?)$": "training_mode",
    r"test_maxpool_with_argmax": "Indices",
}
"""Patterns for the names of cases, and what their refusal must name."""

DISPUTED = [
    # The case has other means in the last windows, which overhang the input.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    # The cases want log(1 + 3e-8) not to be 0, even with an absolute tolerance of 0.
    "test_logsoftmax_small_log_probability_float(32|64)",
]
"""ONNX Runtime does not give these cases' results either, and is the oracle for them."""


def ops_in(graph):
    for node in graph.node:
        yield f"{node.domain}.{node.op_type}" if node.domain else node.op_type
        for attribute in node.attribute:
            yield from ops_in(attribute.g)


def as_array(x):
    return numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x


def is_plain_tensor(x):
    return isinstance(x, np.ndarray | np.generic) and x.dtype.name in [*ONNX_TYPES, "bfloat16"]


@pytest.fixture(scope="module")
def cases():
    """By op, those that use only ops and element types that the engine has."""
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore"
        )  # Making the cases overflows and divides by zero on purpose.
        collected = collect_testcases(None)
    by_op = defaultdict(list)
    for case in collected:
        inputs, outputs = case.data_sets[0]
        if (
            "_expanded" not in case.name
            and set(ops_in(case.model.graph)) <= set(OPS)
            and all(is_plain_tensor(as_array(x)) for x in [*inputs, *outputs])
        ):
            by_op[case.model.graph.node[-1].op_type].append(case)
    return by_op


def check(case, device):
    given, expected = ([np.asarray(as_array(x)) for x in side] for side in case.data_sets[0])
    inputs = {port.name: x for port, x in zip(case.model.graph.input, given, strict=True)}
    for pattern, named in REFUSED.items():
        if re.match(pattern, case.name):
            with pytest.raises(graft.Error, match=f"{named} is not supported"):
                run(case.model, inputs, device)
            return
    if any(re.match(pattern, case.name) for pattern in DISPUTED):
        expected = run_onnxruntime(case.model, inputs)
    actual = run(case.model, inputs, device)
    assert [y.shape for y in actual] == [y.shape for y in expected]
    Runner.assert_similar_outputs(expected, actual, case.rtol, case.atol)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("op", OPS)
def test_node_cases(cases, op, device):
    assert cases[op]
    failures = {}
    for case in cases[op]:
        try:
            check(case, device)
        except (AssertionError, graft.Error) as error:
            failures[case.name] = str(error)
    assert failures == {}
