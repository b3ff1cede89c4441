"""Building the engine's graphs from Python. These work only while a `Function` is translated.

A comparison of sizes is answered for the present inputs, and leaves a guard.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from graft import _native

native = _native
Value = _native.Value
Size = Any
"""An `int`, or an expression that computes like one. Using it as an index fixes its value."""
Operand = Any
"""A `Value`, a `Size` or a Python number."""

broadcast, concat, convert, each = native.broadcast, native.concat, native.convert, native.each
gather, iota, matmul, reshape = native.gather, native.iota, native.matmul, native.reshape
scatter, squeeze, take, unsqueeze = native.scatter, native.squeeze, native.take, native.unsqueeze
swap_axes, transpose = native.swap_axes, native.transpose
cut = native.slice


def one(op: str, *operands: Value, **attributes: object) -> Value:
    (result,) = native.apply(op, operands, **attributes)
    return result


def is_float(dtype: str) -> bool:
    return dtype[0] == "f" or dtype == "bf16"


def wide(dtype: str) -> str:
    """The type to do arithmetic in."""
    return {"f16": "f32", "bf16": "f32", "bool": "i32"}.get(dtype, dtype)


def widened(x: Value) -> Value:
    return convert(x, wide(x.dtype))


def count(sizes: Iterable[Size]) -> Size:
    total = 1
    for size in sizes:
        total = total * size
    return total


def full(shape: Sequence[Size], number: Operand, dtype: str) -> Value:
    return broadcast(convert(number, dtype), shape)


def along(vector: Value, axis: int, rank: int) -> Value:
    """A vector, shaped to broadcast along one axis."""
    return reshape(vector, [count(vector.shape)] + [1] * (rank - 1 - axis % rank))


def positions(x: Value, axis: int) -> Value:
    """Each element's index on an axis."""
    return along(iota(x.shape[axis]), axis, x.rank)


def select(condition: Value, yes: Operand, no: Operand) -> Value:
    return each("select", condition, yes, no)


def equal(a: Operand, b: Operand) -> Value:
    return each("equal", a, b)


def is_nan(x: Value) -> Value:
    return ~equal(x, x)


def total(x: Value, axes: Iterable[int]) -> Value:
    return native.reduce("reduce_sum", x, list(axes))


def mean(x: Value, axes: Iterable[int]) -> Value:
    return native.reduce("mean", x, list(axes))


def pad(x: Value, axis: int, before: Size, after: Size, fill: Operand = 0) -> Value:
    amounts: list[list[Size]] = [[0] * x.rank, [0] * x.rank]
    amounts[0][axis], amounts[1][axis] = before, after
    return native.pad(x, convert(fill, x.dtype), *amounts)


def fixed(x: Value) -> Value:
    """Gives up on keeping its sizes symbolic."""
    return reshape(x, [int(size) for size in x.shape])


def extreme(reduction: str, x: Value, axis: int) -> tuple[Value, Value]:
    """With the first index that has it."""
    x = widened(x)
    best = native.reduce(reduction, x, [axis])
    found = select(equal(x, best) | is_nan(x), positions(x, axis), x.shape[axis])
    return best, native.reduce("reduce_min", found, [axis])


def floored_remainder(a: Value, b: Value) -> Value:
    rest = each("rem", a, b)
    return select(~equal(rest, 0) & ((rest < 0) ^ (b < 0)), rest + b, rest)


def floored_quotient(a: Value, b: Value) -> Value:
    rest = each("rem", a, b)
    overshoots = convert(~equal(rest, 0) & ((rest < 0) ^ (b < 0)), a.dtype)
    if not is_float(a.dtype):
        return a / b - overshoots
    return select(equal(b, 0), a / b, each("round", (a - rest) / b) - overshoots)
