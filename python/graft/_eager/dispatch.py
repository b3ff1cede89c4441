"""Applying an op: at once, by a compiled function, or in the graph of a function that is traced."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

from graft import _native
from graft._errors import error
from graft._ir import Value
from graft._options import make_options

if TYPE_CHECKING:
    from graft._eager.tensor import Tensor

Build = Callable[[list[Value]], list[Value]]

_HELD = (_native.Tensor, Value)


class Handle:
    """What this module knows of a tensor."""

    __slots__ = ("__weakref__", "_native", "_place", "_tapes")
    _tensor: ClassVar["type[Tensor]"]

    def __init__(self, _held: Any = None, _place: "str | Trace | None" = None, /) -> None:
        if not isinstance(_held, _HELD):
            raise error("graft.Tensor is a type, and makes no tensors", "graft.tensor(data)")
        self._native: Any = _held
        """The engine's tensor, or while it is traced, a value of the graph."""
        self._place = _place
        """Its device or its trace. None for a number or an array, which goes where it is needed."""
        self._tapes: tuple[Tape, ...] = ()

    def _value(self) -> Value:
        """In the graph that is being built."""
        if self._place is state.trace:
            return self._native  # type: ignore[no-any-return]
        if self._is_recorded():
            raise error(
                "a traced function uses a tensor that graft.grad is differentiating by",
                "pass it as an argument",
            )
        return _native.weight(self._elements().to_host())

    def _elements(self) -> _native.Tensor:
        if not isinstance(self._place, Trace):
            return self._native  # type: ignore[no-any-return]
        if self._place is not state.trace:
            raise error("a traced tensor was used after its function had returned", "return it")
        raise error(
            "a traced tensor has no elements yet, so Python cannot read it or branch on it",
            "graft.cond, graft.while_loop or graft.ops.where; jit traces float arguments too",
        )

    def _is_recorded(self) -> bool:
        return any(tape.is_open for tape in self._tapes)


class Tape:
    """The ops that were applied at once to what `graft.grad` differentiates by."""

    def __init__(self) -> None:
        self.entries: list[tuple[Op, Sequence[Tensor], list[Tensor]]] = []
        self.is_open = True


class Trace:
    """One call of a Python function on the values of a graph."""

    def __init__(self, key: Value | None = None, names_nodes: bool = True) -> None:
        self.key = key
        """Of a training step's random numbers."""
        self.draws = 0
        self._names_nodes = names_nodes
        self._applied = 0

    def wrap(self, values: Sequence[Value]) -> "list[Tensor]":
        return [Handle._tensor(x, self) for x in values]

    def apply(self, op: "Op", operands: Sequence[Handle]) -> "list[Tensor]":
        values = [x._value() for x in operands]
        if self._names_nodes:
            self._applied += 1
            _native.come_from(op.name, f"{op.name}_{self._applied}")
        return self.wrap(op.build(values))


class _State(threading.local):
    trace: Trace | None = None


state = _State()


@contextmanager
def tracing(trace: Trace) -> Iterator[Trace]:
    outer, state.trace = state.trace, trace
    try:
        yield trace
    finally:
        state.trace = outer


def default_device() -> str:
    return _native.option(_native.Options(), "device").removesuffix(":0")


@cache
def workshop(device: str) -> _native.Workshop:
    return _native.Workshop(make_options(None, {"device": device}))


def common_device(name: str, operands: Sequence[Handle]) -> str:
    for x in operands:
        x._elements()
    devices = sorted({str(x._place) for x in operands if x._place is not None})
    if len(devices) > 1:
        raise error(
            f"{name}: the tensors are on '{devices[0]}' and on '{devices[1]}'",
            f"x.to('{devices[0]}')",
        )
    return devices[0] if devices else default_device()


class Op:
    """It takes one number of operands, and is compiled for a device when it first runs there."""

    def __init__(
        self, name: str, build: Build, workshop: Callable[[str], _native.Workshop] = workshop
    ) -> None:
        self.name = name
        self.build = build
        self.workshop = workshop
        self.functions: dict[object, _native.Function] = {}
        self._backwards: dict[object, Op] = {}

    def __call__(self, *operands: "Tensor") -> "list[Tensor]":
        if state.trace is not None:
            return state.trace.apply(self, operands)
        place, natives, is_taped = None, [], False
        for x in operands:
            if x._place != place and x._place is not None:
                place = x._place if place is None else common_device(self.name, operands)
            if x._tapes:
                is_taped = True
            natives.append(x._native)
        function = self.functions.get(place)
        if function is None:
            place = common_device(self.name, operands)
            function = self.functions.get(place) or self._open(place, len(operands))
        results = []
        for native in function.call(natives):
            results.append(Handle._tensor(native, place))
        if is_taped:
            self._record(operands, results)
        return results

    def backward(self, wanted: tuple[bool, ...], seeded: tuple[bool, ...], gated: bool) -> "Op":
        """From the operands and the gradients of the `seeded` results, to those of the `wanted`."""

        def build(values: list[Value]) -> list[Value]:
            operands = [
                _native.distinct(x) if w else x for x, w in zip(values, wanted, strict=False)
            ]
            results = [y for y, s in zip(self.build(operands), seeded, strict=True) if s]
            targets = [x for x, w in zip(operands, wanted, strict=True) if w]
            return _native.differentiate(results, values[len(wanted) :], targets, gated)

        key = wanted, seeded, gated
        if key not in self._backwards:
            self._backwards[key] = Op(f"the gradient of {self.name}", build, self.workshop)
        return self._backwards[key]

    def input_names(self, count: int) -> list[str]:
        return [f"operand {i}" for i in range(count)]

    def _open(self, device: str, count: int) -> _native.Function:
        def named(values: list[Value]) -> list[Value]:
            _native.come_from(self.name, self.name)
            return self.build(values)

        function = self.workshop(device).function(self.name, self.input_names(count), named)
        return self.functions.setdefault(device, function)

    def _record(self, operands: "Sequence[Tensor]", results: "list[Tensor]") -> None:
        tapes = tuple({tape: None for x in operands for tape in x._tapes if tape.is_open})
        for tape in tapes:
            tape.entries.append((self, operands, results))
        for y in results:
            if y.dtype.startswith(("float", "bfloat")):
                y._tapes = tapes


@lru_cache(4096, typed=True)
def op(name: str, formula: Callable[..., Value], *settings: Any) -> Op:
    """`formula` takes the settings, which are compiled in, and then the operands.

    The first call for these arguments makes the op, so `formula` cannot be a fresh lambda.
    """
    return Op(name, lambda values: [formula(*settings, *values)])
