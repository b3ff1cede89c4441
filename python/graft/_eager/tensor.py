"""`Tensor`: an array on any device, with NumPy's operators."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from graft import _ir as ir
from graft import _native
from graft._arrays import to_tensor
from graft._eager import formulas, indexing
from graft._eager.dispatch import Handle, Op, Trace, default_device, op, state, workshop
from graft._eager.dtypes import HALVES, TYPE_NAMES, number_type, short_name
from graft._errors import error, wrong_type
from graft._ir import Size

Axes = int | Sequence[int] | None
Method = Callable[["Tensor", Any], "Tensor"]

_HOST = (1, 0)
_NUMBERS = (float, int, _native.Expression)
_ARRAYS = (np.ndarray, np.generic, list, tuple)


def _operator(name: str, is_swapped: bool = False) -> Method:
    apply = _BINARY[name]

    def method(self: "Tensor", other: Any) -> "Tensor":
        if type(other) is not Tensor:
            if not isinstance(other, _NUMBERS + _ARRAYS):
                return NotImplemented  # type: ignore[no-any-return]
            other = operand(other, self)
        return (apply(other, self) if is_swapped else apply(self, other))[0]

    return method


_BINARY = {name: Op(name, partial(formulas.binary, name)) for name in formulas.BINARY}


class Tensor(Handle):
    """It never changes. `graft.tensor` makes one, and other libraries take it by DLPack."""

    __slots__ = ()
    __array_priority__ = 100  # An array on the left then leaves the operator to it.

    @property
    def shape(self) -> tuple[int, ...]:
        """In a traced function the sizes are symbols, which compute like integers."""
        return tuple(
            self._value().shape
            if isinstance(self._place, Trace) and self._place is state.trace
            else self._elements().shape()
        )

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> str:
        """As NumPy names it."""
        return TYPE_NAMES[self._type()]

    @property
    def device(self) -> str:
        return self._place if isinstance(self._place, str) else self._elements().device()

    @property
    def T(self) -> "Tensor":
        return self.transpose()

    def to(self, device: str) -> "Tensor":
        """The same elements on another device. Gradients flow back."""
        if state.trace is not None:
            raise error("a traced function runs on one device", "move its arguments instead")
        return Move(str(device).removesuffix(":0"))(self)[0]

    def numpy(self) -> NDArray[Any]:
        """Waits for the elements, and copies them to the host, or shares them if they are there."""
        return self._elements().numpy()

    def item(self) -> Any:
        array = self.numpy()
        if array.size != 1:
            raise error(f"{self.dtype}{list(self.shape)} is not one number", "reduce it first")
        return array.item()

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return op("astype", formulas.cast, short_name(dtype))(self)[0]

    def reshape(self, *shape: Any) -> "Tensor":
        sizes = indexing.as_shape(shape[0] if len(shape) == 1 else shape)
        return op("reshape", formulas.reshape)(self, carrier(indexing.resolved(sizes, self.shape)))[
            0
        ]

    def transpose(self, *order: Any) -> "Tensor":
        axes = as_axes(order[0] if len(order) == 1 else order) or tuple(range(self.ndim))[::-1]
        return op("transpose", formulas.transpose, axes)(self)[0]

    def sum(self, axis: Axes = None, keepdims: bool = False, **_numpy: None) -> "Tensor":
        return self._reduce("sum", "reduce_sum", axis, keepdims, _numpy)

    def mean(self, axis: Axes = None, keepdims: bool = False, **_numpy: None) -> "Tensor":
        return self._reduce("mean", "mean", axis, keepdims, _numpy)

    def max(self, axis: Axes = None, keepdims: bool = False, **_numpy: None) -> "Tensor":
        return self._reduce("max", "reduce_max", axis, keepdims, _numpy)

    def min(self, axis: Axes = None, keepdims: bool = False, **_numpy: None) -> "Tensor":
        return self._reduce("min", "reduce_min", axis, keepdims, _numpy)

    def argmax(self, axis: int | None = None) -> "Tensor":
        return op("argmax", formulas.argmax, None if axis is None else as_axis(axis))(self)[0]

    # fmt: off
    __add__,      __radd__      = _operator("add"),      _operator("add", True)
    __sub__,      __rsub__      = _operator("sub"),      _operator("sub", True)
    __mul__,      __rmul__      = _operator("mul"),      _operator("mul", True)
    __truediv__,  __rtruediv__  = _operator("truediv"),  _operator("truediv", True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", True)
    __mod__,      __rmod__      = _operator("mod"),      _operator("mod", True)
    _pow,         __rpow__      = _operator("pow"),      _operator("pow", True)
    __matmul__,   __rmatmul__   = _operator("matmul"),   _operator("matmul", True)
    __and__,      __rand__      = _operator("and"),      _operator("and", True)
    __or__,       __ror__       = _operator("or"),       _operator("or", True)
    __xor__,      __rxor__      = _operator("xor"),      _operator("xor", True)
    __lt__,       __le__        = _operator("lt"),       _operator("le")
    __gt__,       __ge__        = _operator("gt"),       _operator("ge")
    __eq__,       __ne__        = _operator("eq"),       _operator("ne")  # type: ignore[assignment]
    # fmt: on
    __hash__ = object.__hash__

    def __pow__(self, exponent: Any) -> "Tensor":
        if type(exponent) is int and 1 <= exponent <= 4 and self._type() != "bool":
            return op("pow", formulas.small_power, exponent)(self)[0]
        return self._pow(exponent)

    def __pos__(self) -> "Tensor":
        return self

    def __neg__(self) -> "Tensor":
        return op("neg", operator.neg)(self)[0]

    def __invert__(self) -> "Tensor":
        return op("invert", operator.invert)(self)[0]

    def __abs__(self) -> "Tensor":
        return op("abs", ir.each, "abs")(self)[0]

    def __getitem__(self, index: Any) -> "Tensor":
        x, plan = self, indexing.plan(index, self.shape, operand)
        if plan.bounds:
            (x,) = op("slice", formulas.cut, tuple(plan.steps))(x, carrier(plan.bounds))
        if len(plan.shape) != x.ndim or any(part is None for part in np.index_exp[index]):
            x = x.reshape(plan.shape)
        if plan.arrays:
            (x,) = op("index", formulas.pick, tuple(plan.arrays), plan.position)(
                x, *plan.arrays.values()
            )
        return x

    def __setitem__(self, index: object, value: object) -> None:
        raise error("a tensor cannot be changed", "graft.ops.where or concatenate, for a new one")

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a tensor without axes has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self.item())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if self._is_recorded():
            raise error(
                "NumPy would lose this tensor's gradient", "graft.ops, or x.numpy() to mean it"
            )
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, *, stream: object = None, **wishes: Any) -> Any:
        if wishes.get("dl_device") == _HOST and wishes.get("copy") is not False:
            return self.numpy().__dlpack__(**wishes)
        # The elements are ready by the time that this returns, on any stream.
        return self._elements().dlpack().__dlpack__(**wishes)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, index = self._elements().dlpack().__dlpack_device__()
        return kind, index

    def __reduce__(self) -> tuple[Any, ...]:
        return tensor, (self.numpy(), None, self.device)

    def __repr__(self) -> str:
        if isinstance(self._place, Trace):
            is_live = self._place is state.trace
            return (
                f"graft.Tensor({self.dtype}{list(self.shape)}, traced)"
                if is_live
                else "graft.Tensor(traced)"
            )
        return f"graft.Tensor({self.dtype}{list(self.shape)} on {self.device})"

    def __str__(self) -> str:
        return repr(self) if isinstance(self._place, Trace) else str(self.numpy())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def _reduce(
        self, name: str, kind: str, axis: Axes, keepdims: bool, more: Mapping[str, object]
    ) -> "Tensor":
        for keyword, value in more.items():
            # `np.sum(x)` and its like call the method, with these two as None.
            if keyword not in ("dtype", "out") or value is not None:
                raise error(
                    f"a tensor's {name} takes no '{keyword}'", "axis and keepdims, or x.numpy()"
                )
        return op(name, formulas.reduce, kind, as_axes(axis), keepdims)(self)[0]

    def _type(self) -> str:
        if type(self._native) is _native.Tensor or self._place is not state.trace:
            return self._elements().dtype()
        return self._value().dtype


Handle._tensor = Tensor


class Move(Op):
    """A copy to another device."""

    def __init__(self, device: str) -> None:
        super().__init__("to", list)
        self._device, self._source = device, device

    def __call__(self, *operands: Tensor) -> list[Tensor]:
        x = operands[-1]
        self._source = x.device
        if x._place == self._device:
            return [x]
        results = [Tensor(workshop(self._device).to_device(x._elements()), self._device)]
        self._record(operands, results)
        return results

    def backward(self, wanted: tuple[bool, ...], seeded: tuple[bool, ...], gated: bool) -> Op:
        return Move(self._source)


def as_axis(axis: Any) -> int:
    return int(indexing.as_size("an axis", axis))


def as_axes(axes: Any) -> tuple[int, ...] | None:
    return (
        None
        if axes is None
        else tuple(map(as_axis, axes if isinstance(axes, Sequence) else [axes]))
    )


def carrier(sizes: Sequence[Size]) -> Tensor:
    """See `formulas`."""
    if any(size < 0 for size in sizes):
        raise error(f"a size cannot be negative, as in {list(sizes)}", "check the shape")
    if state.trace is not None:
        return Tensor(ir.full([*sizes, 0], 0, "u8"), state.trace)
    return Tensor(_native.carrier(*sizes))


def _from_python(data: object) -> NDArray[Any]:
    try:
        array = np.array(data)
    except ValueError as refusal:
        raise error(f"cannot make a tensor: {refusal}", "lists of equal lengths") from None
    return array.astype(np.float32) if array.dtype == np.float64 else array


def operand(value: Any, beside: Tensor | None = None) -> Tensor:
    """A number or an array, as a tensor that goes to the device of the other operands."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, _NUMBERS) and not isinstance(value, np.generic):
        dtype = number_type(value, "bool" if beside is None else beside._type())
        if dtype in HALVES and beside is not None and beside.ndim > 0:
            dtype = "f32"  # It widens nothing, and may be out of a half's range.
        if state.trace is not None:
            return Tensor(ir.convert(value, dtype), state.trace)
        return Tensor(_native.number(value, dtype))  # type: ignore[arg-type]
    if not isinstance(value, _ARRAYS):
        raise wrong_type("an operand", value, "a graft.Tensor, a NumPy array or a number")
    # A copy, since a tape or a graph may read it after the caller has changed it.
    array = _from_python(value) if isinstance(value, list | tuple) else np.array(value)
    return Tensor(to_tensor(_native.view, "operand", array))


def tensor(data: Any, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """A copy of an array, a number or nested lists. Python's floats become float32."""
    if isinstance(data, Tensor | _native.Expression):
        x = operand(data) if dtype is None else operand(data).astype(dtype)
        return x if device is None else x.to(device)
    if hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray):
        data = from_dlpack(data, device).numpy()
    if dtype is not None:
        import ml_dtypes  # noqa: F401  It gives NumPy the name bfloat16.

        data = np.asarray(data).astype(TYPE_NAMES[short_name(dtype)])
    x = operand(data if isinstance(data, np.ndarray | np.generic) else _from_python(data))
    if state.trace is not None:
        return x
    place = (device or default_device()).removesuffix(":0")
    return Tensor(x._native, place) if place == "cpu" else x.to(place)


def from_dlpack(array: Any, device: str | None = None) -> Tensor:
    """A tensor over another library's memory, if that is contiguous. `device` is where it lies."""
    place = (device or "cpu").removesuffix(":0")
    return Tensor(to_tensor(workshop(place).borrow, "array", array), place)


def resident(native: _native.Tensor) -> Tensor:
    return Tensor(native, native.device().removesuffix(":0"))
