"""`jit`: a function on tensors, traced to one graph and compiled."""

import inspect
import json
from collections.abc import Callable
from functools import cache, partial, update_wrapper
from types import MethodType
from typing import Any

import numpy as np

from graft import _native
from graft._eager import trees
from graft._eager.dispatch import Op, Trace, default_device, state, tracing
from graft._eager.tensor import Tensor, operand
from graft._errors import error, wrong_type
from graft._ir import Value
from graft._options import OptionValue, Path, encoded, make_options

_MOST_TRACES = 64


class _Traced(Op):
    """The function, for one nesting of its arguments, and one value of those that are no data."""

    def __init__(self, owner: "Jitted", arguments: trees.Shape) -> None:
        super().__init__(owner._name, self._trace, owner._workshop)
        self._function, self._arguments = owner._function, arguments
        self.results: trees.Shape | None = None

    def _trace(self, values: list[Value]) -> list[Value]:
        with tracing(Trace()) as trace:
            positional, keywords = self._arguments.build(trace.wrap(values))
            tensors, shape = trees.tensors(self._function(*positional, **keywords))
            if not tensors:
                raise error("the function returns no tensor", "return what it computes")
            if self.results not in (None, shape):
                raise error("its results are nested otherwise for these sizes", "a jit for each")
            self.results = shape
            return [x._value() for x in tensors]

    def input_names(self, count: int) -> list[str]:
        assert self._arguments.parts is not None
        positional, keywords = self._arguments.parts
        try:
            code = inspect.signature(self._function).parameters.values()
            names = [p.name for p in code if p.kind <= p.POSITIONAL_OR_KEYWORD]
        except ValueError:
            names = []
        paths = [
            path
            for i, part in enumerate(positional.parts or ())
            for path in part.paths(names[i] if i < len(names) else f"argument_{i}")
        ]
        return paths + [path[1:] for path in keywords.paths("")]


class Jitted:
    """What `jit` gives."""

    def __init__(
        self, function: Callable[..., Any], config: Path | None, options: dict[str, OptionValue]
    ) -> None:
        if not callable(function):
            raise wrong_type("what is compiled", function, "a function")
        device = _native.option(make_options(config, options), "device")
        update_wrapper(self, function, updated=())
        self._function, self._name = function, getattr(function, "__name__", "the function")
        is_named = (
            options.get("device") is not None or device.removesuffix(":0") != default_device()
        )
        self._device = device if is_named else None
        self._workshop = cache(
            lambda device: _native.Workshop(make_options(config, options | {"device": device}))
        )
        self._traces: dict[trees.Shape, _Traced] = {}
        self._last: _native.Function | None = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if state.trace is not None:
            return self._function(*arguments, **keywords)
        traced, tensors = self._find(arguments, keywords)
        results = traced(*tensors)
        assert traced.results is not None
        self._last = traced.functions[results[0]._place]
        return traced.results.build(results)

    def __get__(self, instance: object, _: object = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def save(self, path: Path, *arguments: Any, **keywords: Any) -> None:
        """Writes the function as an ONNX model, whose inputs are the data among these arguments.

        Their sizes may vary, unless the function fixes them. A branch on a size is kept as taken.
        """
        traced, tensors = self._find(arguments, keywords)
        file = encoded("the path", path, "the path of an ONNX file")
        examples = [x._elements() for x in tensors]
        _native.save_traced(file, traced.input_names(len(tensors)), traced.build, examples)

    def explain(self) -> dict[str, Any]:
        """As a Session's, for the last call."""
        if self._last is None:
            raise error("there is nothing to explain yet", "call the function first")
        report: dict[str, Any] = json.loads(self._last.explain())
        return report

    def stats(self) -> dict[str, int]:
        """As a Session's, on the device of the last call."""
        every = [f.stats() for traced in self._traces.values() for f in traced.functions.values()]
        totals = self._last.stats() if self._last else {}
        return {**totals, "programs": sum(each["programs"] for each in every)}

    def _find(self, arguments: object, keywords: object) -> tuple[_Traced, list[Tensor]]:
        leaves, shape = trees.flatten((arguments, keywords), trees.is_data)
        try:
            hash(shape)
        except TypeError as refusal:
            raise error(
                f"an argument is neither data nor a constant: {refusal}", "a tensor or a tuple"
            ) from None
        traced = self._traces.pop(shape, None) or _Traced(self, shape)
        self._traces[shape] = traced
        if len(self._traces) > _MOST_TRACES:
            self._traces.pop(next(iter(self._traces)), None)

        is_wide = any(getattr(x, "dtype", None) == "float64" for x in leaves)
        tensors = [_argument(x, is_wide) for x in leaves]
        if self._device is not None:
            tensors = [x.to(self._device) for x in tensors]
        return traced, tensors


def _argument(value: Any, is_wide: bool) -> Tensor:
    return operand(np.float64(value) if is_wide and type(value) is float else value)


def jit(
    function: Callable[..., Any] | None = None,
    *,
    config: Path | None = None,
    **options: OptionValue,
) -> Any:
    """Compiles a function on tensors, with any of a Session's options.

    Tensors, arrays and floats among the arguments are data, also inside dicts, lists and tuples.
    Any other argument is a constant, and each value of it is traced by itself.
    """
    decorate = partial(Jitted, config=config, options=options)
    return decorate if function is None else decorate(function)
