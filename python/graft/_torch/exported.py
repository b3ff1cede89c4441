"""A `Session` of a program from `torch.export`."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils._pytree import tree_leaves_with_path

from graft import _native
from graft._arrays import Array, to_tensor, writable_view
from graft._eager.tensor import Tensor, resident
from graft._errors import error, suggest, wrong_type
from graft._options import OptionValue, Path, make_options
from graft._session import Port, Session, port_type
from graft._torch.runner import Runner
from graft._torch.segment import COMPILATIONS
from graft._torch.strides import lend, to_torch
from graft._torch.table import DTYPES, example
from graft._torch.tracing import decompositions


def _load(path: Path) -> Any:
    try:
        with open(path, "rb") as file:
            return torch.export.load(file)
    except OSError as refusal:
        raise error(
            f"cannot read '{os.fspath(path)}': {refusal.strerror}", "check the path"
        ) from None
    except Exception as refusal:  # It has no exception of its own.
        raise error(
            f"{os.fspath(path)}: PyTorch cannot load it: {refusal}",
            "a file from torch.export.save, of this version of PyTorch or an older one",
        ) from refusal


def _as_tensor(value: Any) -> Any:
    return torch.as_tensor(value, dtype=torch.float64 if isinstance(value, float) else None)


def _port(name: str, value: Any) -> Port:
    if isinstance(value, str):
        raise error(
            f"'{name}' is a string, which no array holds", "return only tensors and numbers"
        )
    if not isinstance(value, torch.Tensor):
        value = _as_tensor({torch.SymInt: 0, torch.SymFloat: 0.0}.get(type(value), value))
    if value.dtype not in DTYPES:
        raise error(f"'{name}' holds {value.dtype}, which graft has no type for", "torch.compile")
    axes = (size if isinstance(size, int) else str(size) for size in value.shape)
    return Port(name, list(axes), port_type(DTYPES[value.dtype]))


def _overwrite(given: Any, result: Any) -> None:
    if isinstance(given, torch.Tensor):
        given.detach().copy_(result)
    elif (target := writable_view(given)) is not None:
        target[...] = lend(result.contiguous()).numpy()


def _size_check(program: Any) -> Callable[..., object]:
    """It takes the user's inputs, and raises unless the export holds for their sizes."""
    if (guards := getattr(program.module(), "_guards_fn", None)) is not None:
        return cast(Callable[..., object], guards)
    return lambda *inputs: program._check_input_constraints(tree_leaves_with_path((inputs, {})))


class ExportedSession(Session):
    def __init__(self, model: Any, *, config: Path | None = None, **options: OptionValue) -> None:
        settings = make_options(config, options)
        _native.load_custom_ops(settings)
        program = model if isinstance(model, torch.export.ExportedProgram) else _load(model)
        self._check_sizes = _size_check(program)
        program = program.run_decompositions(decompositions())
        signature, graph = program.graph_signature, program.graph
        self._stored = {**program.state_dict, **program.constants}
        nodes = graph.find_nodes(op="placeholder")
        self._arguments = list(zip(signature.input_specs, map(example, nodes), strict=True))
        self._inputs = {
            spec.arg.name: _port(spec.arg.name, value)
            for spec, value in self._arguments
            if spec.kind is InputKind.USER_INPUT and not hasattr(spec.arg, "value")
        }
        self._results = signature.output_specs
        self._outputs = {
            i: _port(f"output_{i}" if hasattr(spec.arg, "value") else spec.arg.name, example(node))
            for i, (spec, node) in enumerate(
                zip(self._results, graph.output_node().args[0], strict=True)
            )
            if spec.kind is OutputKind.USER_OUTPUT and node is not None
        }
        seen = Counter[str]()
        for i, port in self._outputs.items():
            seen[port.name] += 1
            if seen[port.name] > 1:
                self._outputs[i] = replace(port, name=f"{port.name}.{seen[port.name]}")
        self._positions = {port.name: i for i, port in enumerate(self._outputs.values())}

        mutated = {spec.target for spec in self._results if spec.kind is not OutputKind.USER_OUTPUT}
        for target in mutated & self._stored.keys():
            self._stored[target] = self._stored[target].detach().clone()
        weights = [
            i for i, spec in enumerate(signature.input_specs) if spec.target not in {None, *mutated}
        ]
        self._totals = Counter(dict.fromkeys([*COMPILATIONS, "runs"], 0))
        self._runner = Runner(program.graph_module, settings, self._totals, weights=weights)

    def weight(self, name: str) -> NoReturn:
        raise error("only a model's file has named weights", "use the program's state_dict")

    def open_shared(self, ticket: str) -> NoReturn:
        raise error(
            "an exported program cannot open shared memory", "use a session of an ONNX file"
        )

    def get_inputs(self) -> list[Port]:
        return list(self._inputs.values())

    def get_outputs(self) -> list[Port]:
        return list(self._outputs.values())

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Array]
    ) -> list[NDArray[Any]]:
        return [tensor.numpy() for tensor in self._run(output_names, input_feed)]

    def run_on_device(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Array]
    ) -> list[Tensor]:
        """The tensors pass through the host's memory."""
        return [
            resident(self._runner.engine.to_device(x)) for x in self._run(output_names, input_feed)
        ]

    def to_device(self, array: Array) -> Tensor:
        return resident(self._runner.engine.to_device(to_tensor(_native.view, "array", array)))

    def explain(self) -> dict[str, Any]:
        return self._runner.explain()

    def stats(self) -> dict[str, int]:
        return self._runner.engine.stats() | self._totals

    def _run(self, names: Sequence[str] | None, feed: Mapping[str, Array]) -> list[_native.Tensor]:
        wanted = self._find_outputs(names) if names is not None else []
        given = self._checked(feed)
        arguments = [self._argument(spec, value, given) for spec, value in self._arguments]
        self._check(arguments)
        try:
            results = self._runner.run(arguments)
        except RuntimeError as refusal:  # Of an op that ran in PyTorch.
            raise error(
                f"the program fails on these inputs: {refusal}", "other inputs"
            ) from refusal
        self._totals["runs"] += 1
        # An output may be a view of an input, a weight or another output.
        taken = {x.untyped_storage().data_ptr() for x in arguments if isinstance(x, torch.Tensor)}
        outputs = []
        for position in self._outputs:
            output = _as_tensor(results[position]).detach()
            storage = output.untyped_storage().data_ptr()
            outputs.append(output.clone() if storage in taken else output)
            taken.add(storage)
        for spec, result in zip(self._results, results, strict=True):
            if spec.kind is OutputKind.USER_INPUT_MUTATION:
                _overwrite(feed[spec.target], result)
            elif spec.kind not in (OutputKind.USER_OUTPUT, OutputKind.TOKEN):
                self._stored[spec.target] = result.clone()
        return [lend(outputs[i].contiguous()) for i in wanted or range(len(outputs))]

    def _argument(self, spec: Any, traced: Any, given: Mapping[str, Any]) -> Any:
        if spec.kind is InputKind.TOKEN:  # It only keeps ops with effects in order.
            return torch.empty(0)
        if spec.target is not None:
            return self._stored[spec.target]
        if hasattr(spec.arg, "value"):
            return spec.arg.value
        tensor = given[spec.arg.name]
        return tensor if isinstance(traced, torch.Tensor) else tensor.item()

    def _checked(self, feed: Mapping[str, Array]) -> dict[str, Any]:
        if not isinstance(feed, Mapping):
            raise wrong_type("the inputs", feed, 'a dict, as in run(None, {"x": x})')
        for name in feed.keys() - self._inputs.keys():
            raise error(f"the model has no input '{name}'", suggest(str(name), self._inputs))
        tensors = {}
        for name, port in self._inputs.items():
            if name not in feed:
                raise error(f"the input '{name}' is missing", f"give it as {port.type}{port.shape}")
            value = feed[name]
            value = value.detach().contiguous() if isinstance(value, torch.Tensor) else value
            tensor = to_tensor(_native.view, name, np.array(value) if type(value) is int else value)
            shape, kind = tensor.shape(), port_type(tensor.dtype())
            if kind != port.type or len(shape) != len(port.shape):
                raise error(
                    f"the input '{name}' must be {port.type}{port.shape}, but is {kind}{shape}",
                    "the type and the axes of the export's example",
                )
            tensors[name] = to_torch(tensor, tuple(range(len(shape))))
        return tensors

    def _check(self, arguments: Sequence[Any]) -> None:
        pairs = zip(self._arguments, arguments, strict=True)
        given = [x for (spec, _), x in pairs if spec.kind is InputKind.USER_INPUT]
        try:
            self._check_sizes(*given)
        except (AssertionError, RuntimeError) as refusal:
            shapes = ", ".join(str(list(x.shape)) for x in given if isinstance(x, torch.Tensor))
            raise error(
                f"the export does not hold for inputs of the shapes {shapes}: {refusal}",
                "sizes that its `dynamic_shapes` allow",
            ) from None
