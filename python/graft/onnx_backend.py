"""graft behind the `onnx.backend` API, which the onnx package's test suite drives.

`device` is "CPU", as that API has it, or any of graft's devices. Other keywords are options.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from graft._arrays import Array
from graft._errors import error
from graft._native import Error
from graft._session import Session

Inputs = Array | Sequence[Array] | Mapping[str, Array]

_TOLERANCES = {"rtol", "atol"}
"""The test suite passes these along with the options."""


class BackendRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, _session: Session, /) -> None:
        self._session = _session

    def run(self, inputs: Inputs, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs by name or in order, and gives the outputs by name and in order."""
        if not isinstance(inputs, Mapping):
            inputs = _named([port.name for port in self._session.get_inputs()], inputs)
        outputs = base.namedtupledict(
            "Outputs", [port.name for port in self._session.get_outputs()]
        )
        return outputs(*self._session.run(None, inputs))


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        options = {name: value for name, value in kwargs.items() if name not in _TOLERANCES}
        device = device.lower() if device.isupper() else device
        return BackendRep(Session(model.SerializeToString(), device=device, **options))

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Inputs, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Inputs,
        device: str = "CPU",
        outputs_info: object = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, of the opset `opset_version` or else the newest."""
        if not isinstance(inputs, Mapping):
            inputs = _named([name for name in node.input if name], inputs)
        graph = onnx.helper.make_graph(
            [node],
            "node",
            [_declared(name, np.asarray(x)) for name, x in inputs.items()],
            [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])
        return cls.run_model(model, inputs, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            cls.run_node(onnx.helper.make_node("Identity", ["x"], ["y"]), [np.zeros(1)], device)
        except Error:
            return False
        return True


def _named(names: list[str], inputs: Array | Sequence[Array]) -> dict[str, Array]:
    arrays = inputs if isinstance(inputs, Sequence) else [inputs]
    if len(arrays) != len(names):
        raise error(
            f"the model takes {len(names)} inputs, but gets {len(arrays)}",
            f"one array for each of {', '.join(names)}",
        )
    return dict(zip(names, arrays, strict=True))


def _declared(name: str, x: np.ndarray[Any, Any]) -> onnx.ValueInfoProto:
    element = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    return onnx.helper.make_tensor_value_info(name, element, x.shape)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
