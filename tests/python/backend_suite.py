"""The onnx package's backend cases on plain tensors, and what an engine makes of each."""

import enum
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

from helpers import ONNX_TYPES

OLD_CASES = Path(sys.prefix) / "old-onnx/onnx/backend/test/data"
"""Only older releases ship the models from PyTorch, which are the ones of opset 6."""

PLAIN = {getattr(onnx.TensorProto, name.upper()) for name in [*ONNX_TYPES.values(), "bfloat16"]}


class Verdict(enum.Enum):
    PASSED = "passed"
    REFUSED = "refused"
    DIFFERS = "differs"


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: list
    outputs: list
    rtol: float
    atol: float

    @property
    def ops(self):
        return set(ops_in(self.model.graph))

    def accepts(self, outputs, expected=None):
        try:
            Runner.assert_similar_outputs(expected or self.outputs, outputs, self.rtol, self.atol)
        except AssertionError:
            return False
        return True


@dataclass
class Result:
    verdict: Verdict
    outputs: tuple = ()
    message: str = ""


def ops_in(graph):
    for node in graph.node:
        yield f"{node.domain}.{node.op_type}" if node.domain else node.op_type
        for attribute in node.attribute:
            yield from ops_in(attribute.g)


def as_array(x):
    return numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)


def stored(test, side):
    files = Path(test.model_dir).glob(f"test_data_set_0/{side}_*.pb")
    return [onnx.load_tensor(file) for file in sorted(files, key=lambda f: (len(f.name), f.name))]


def load_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Making the cases overflows and divides by 0 on purpose.
        tests = [*load_model_tests(kind="node"), *load_model_tests(kind="simple")]
    for kind in ["pytorch-converted", "pytorch-operator"]:
        tests += load_model_tests(OLD_CASES, kind)
    for test in tests:
        model = test.model or onnx.load(Path(test.model_dir) / "model.onnx")
        ports = [*model.graph.input, *model.graph.output]
        if all(port.type.tensor_type.elem_type in PLAIN for port in ports):
            data = (
                test.data_sets[0] if test.model else (stored(test, s) for s in ["input", "output"])
            )
            inputs, outputs = ([as_array(x) for x in side] for side in data)
            yield Case(test.name, model, inputs, outputs, test.rtol, test.atol)


def judge(case, run, refusal):
    """`run` takes the model and its inputs in order, and may raise a `refusal`."""
    try:
        outputs = run(case.model, case.inputs)
    except refusal as error:
        return Result(Verdict.REFUSED, message=str(error))
    return Result(Verdict.PASSED if case.accepts(outputs) else Verdict.DIFFERS, outputs)
