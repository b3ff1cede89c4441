"""What the tensors' operators and methods compute, on the values of a graph.

Sizes that may differ from call to call arrive as the axes of an empty operand, a carrier. As
settings they would compile the op anew each time.
"""

from collections.abc import Callable

from graft import _ir as ir
from graft._eager.dtypes import HALVES, floated, promoted
from graft._errors import error
from graft._ir import Value

Binary = Callable[[Value, Value], Value]

# fmt: off
BINARY: dict[str, Binary] = {
    "add":      lambda a, b: a | b if a.dtype == "bool" else a + b,
    "sub":      lambda a, b: a - b,
    "mul":      lambda a, b: a & b if a.dtype == "bool" else a * b,
    "truediv":  lambda a, b: floated(a) / floated(b),
    "floordiv": ir.floored_quotient,
    "mod":      ir.floored_remainder,
    "pow":      lambda a, b: ir.each("pow", a, b),
    "matmul":   ir.matmul,
    "and":      lambda a, b: a & b,
    "or":       lambda a, b: a | b,
    "xor":      lambda a, b: a ^ b,
    "eq":       ir.equal,
    "ne":       lambda a, b: ~ir.equal(a, b),
    "lt":       lambda a, b: a < b,
    "le":       lambda a, b: a <= b,
    "gt":       lambda a, b: a > b,
    "ge":       lambda a, b: a >= b,
}
# fmt: on


def binary(name: str, operands: list[Value]) -> list[Value]:
    a, b = promoted(operands)
    if a.dtype in HALVES and name in ("add", "sub", "mul", "truediv"):
        return [ir.convert(BINARY[name](*(ir.convert(x, "f32") for x in operands)), a.dtype)]
    return [BINARY[name](a, b)]


def small_power(exponent: int, x: Value) -> Value:
    return x if exponent == 1 else small_power(exponent - 1, x) * x


def cast(dtype: str, x: Value) -> Value:
    return ir.convert(x, dtype)


def reshape(x: Value, carrier: Value) -> Value:
    return ir.reshape(x, carrier.shape[:-1])


def broadcast(x: Value, carrier: Value) -> Value:
    return ir.broadcast(x, carrier.shape[:-1])


def transpose(order: tuple[int, ...], x: Value) -> Value:
    return ir.transpose(x, order)


def cut(steps: tuple[int, ...], x: Value, carrier: Value) -> Value:
    """`steps` is 0 for an axis that stays whole. The carrier has the others' starts and lengths."""
    sizes = iter(carrier.shape)
    for axis, step in enumerate(steps):
        if step != 0:
            x = ir.cut(x, axis, next(sizes), next(sizes), step)
    return x


def pick(axes: tuple[int, ...], position: int, x: Value, *indices: Value) -> Value:
    """NumPy's indexing by arrays, whose common axes end up at `position`."""
    wide = [ir.convert(index, "i64") for index in indices]
    if len(axes) == 1 and axes[0] == position:
        return ir.take(x, wide[0], position)
    shape = sum(wide[1:], wide[0]).shape
    rank = len(shape)
    x = ir.transpose(x, [*axes, *(axis for axis in range(x.rank) if axis not in axes)])
    x = ir.take(x, ir.broadcast(wide[0], shape), 0)
    for index in wide[1:]:
        lined_up = ir.unsqueeze(ir.broadcast(index, shape), range(rank, x.rank))
        x = ir.squeeze(ir.gather(x, lined_up, rank), [rank])
    rest = range(rank, x.rank)
    return ir.transpose(x, [*rest[:position], *range(rank), *rest[position:]])


def reduce(name: str, axis: tuple[int, ...] | None, keeps: bool, x: Value) -> Value:
    axes = range(x.rank) if axis is None else axis
    if name == "mean":
        x = floated(x)
    elif name == "reduce_sum" and not ir.is_float(x.dtype):
        x = ir.convert(x, "u64" if x.dtype[0] == "u" else "i64")
    elif name != "reduce_sum" and any(-x.rank <= i < x.rank and x.shape[i] == 0 for i in axes):
        raise error("an empty axis has no greatest or least element", "a tensor with elements")
    y = ir.convert(ir.native.reduce(name, ir.widened(x), axes), x.dtype)
    return y if keeps else ir.squeeze(y, axes)


def argmax(axis: int | None, x: Value) -> Value:
    if axis is None:
        x, axis = ir.reshape(x, [ir.count(x.shape)]), 0
    return ir.squeeze(ir.extreme("reduce_max", x, axis)[1], [axis])
