"""Reading and writing at indices that are data."""

from dataclasses import dataclass
from functools import partial

from graft import _ir as ir
from graft._ir import Operand, Size, Value
from graft._torch.ops.shape import replace
from graft._torch.table import Call, Unsupported, op


def _ranked(x: Value) -> Value:
    return x if x.rank else ir.reshape(x, [1])


def _from_the_start(indices: Value, length: Size) -> Value:
    """The engine counts a negative index from the end. For most ops, PyTorch refuses it."""
    return ir.select(indices < 0, indices - length, indices)


def _corner(x: Value, shape: list[Size], but: int | None = None) -> Value:
    for axis, size in enumerate(shape):
        if axis != but:
            x = ir.cut(x, axis, 0, size)
    return x


@op("embedding")
def embedding(_: Call, table: Value, indices: Value, *_for_the_gradient: object) -> Value:
    return ir.take(table, _from_the_start(indices, table.shape[0]), 0)


@op("embedding_dense_backward")
def embedding_backward(
    c: Call, dy: Value, indices: Value, rows: Size, padding: int, by_frequency: bool
) -> Value:
    indices = ir.reshape(indices, [ir.count(indices.shape), 1])
    (dy,) = c.promoted(ir.reshape(dy, [indices.shape[0], dy.shape[-1]]))
    if by_frequency:
        zeros, one = ir.full([rows, 1], 0, dy.dtype), ir.convert(1, dy.dtype)
        counts = ir.scatter(zeros, indices, one, 0, "add")
        dy = dy / ir.gather(counts, indices, 0)
    if padding >= 0:
        dy = ir.select(ir.equal(indices, padding), 0, dy)
    return ir.scatter(ir.full([rows, dy.shape[1]], 0, dy.dtype), indices, dy, 0, "add")


@op("index_select")
def index_select(_: Call, x: Value, axis: int, indices: Value) -> Value:
    picked = ir.take(_ranked(x), _from_the_start(_ranked(indices), _ranked(x).shape[axis]), axis)
    return picked if x.rank else ir.reshape(picked, [])


@op("gather")
def gather(_: Call, x: Value, axis: int, indices: Value, _sparse: bool) -> Value:
    if ir.count(indices.shape) == 0:
        return ir.full(indices.shape, 0, x.dtype)
    x, picks = _ranked(x), _ranked(indices)
    x = _corner(x, picks.shape, but=axis % x.rank)
    return ir.reshape(ir.gather(x, _from_the_start(picks, x.shape[axis]), axis), indices.shape)


def _scatter(x: Value, axis: int, indices: Value, updates: Operand, combine: str) -> Value:
    if ir.count(indices.shape) == 0:
        return x
    whole, picks = _ranked(x), _ranked(indices)
    axis %= whole.rank
    updates = ir.convert(updates, x.dtype)
    updates = _corner(updates, picks.shape) if updates.rank else ir.broadcast(updates, picks.shape)
    picks = _from_the_start(picks, whole.shape[axis])

    def within(part: Value, first: int) -> Value:
        """The indices may cover only a corner of the other axes."""
        for other in range(first, part.rank):
            if other != axis and picks.shape[other] != part.shape[other]:
                inner = within(ir.cut(part, other, 0, picks.shape[other]), other + 1)
                return replace(part, inner, other, 0)
        return ir.scatter(part, picks, updates, axis, combine)

    return ir.reshape(within(whole, 0), x.shape)


@op("scatter")
def scatter(
    _: Call, x: Value, axis: int, indices: Value, updates: Operand, how: str | None = None
) -> Value:
    if how is None:
        return _scatter(x, axis, indices, updates, "replace")
    return _scatter(ir.widened(x), axis, indices, updates, "add" if how == "add" else "mul")


op("scatter_add")(partial(scatter, how="add"))


@op("scatter_reduce")
def scatter_reduce(
    _: Call, x: Value, axis: int, indices: Value, updates: Value, how: str, with_own: bool
) -> Value:
    combine = {"prod": "mul", "amax": "maximum", "amin": "minimum"}.get(how, "add")
    x = ir.widened(x)
    if not with_own:
        # Any one of the updates is a fair start for the greatest or the least.
        start = {"mul": 1, "add": 0}.get(combine, updates)
        x = _scatter(x, axis, indices, start, "replace")
    x = _scatter(x, axis, indices, updates, combine)
    if how != "mean":
        return x
    counts = _scatter(ir.full(x.shape, int(with_own), x.dtype), axis, indices, 1, "add")
    counts = ir.each("maximum", counts, 1)
    rounded_up = ir.convert(ir.each("rem", x, counts) < 0, x.dtype)
    return x / counts if ir.is_float(x.dtype) else x / counts - rounded_up


@dataclass
class Picks:
    """NumPy's advanced indexing, as indices into one axis, in which the indexed ones are merged."""

    order: list[int]
    """Brings the indexed axes together."""
    apart: list[Size]
    merged: Value
    axis: int
    indices: Value


def _picks(x: Value, indices: list[Value | None]) -> Picks:
    given = {axis: each for axis, each in enumerate(indices) if each is not None}
    if any(each.dtype in ("bool", "u8") for each in given.values()):
        raise Unsupported("the size of its result depends on a mask")
    axes = list(given)
    first = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    others = [axis for axis in range(x.rank) if axis not in given]
    order = [*others[:first], *axes, *others[first:]]
    count = ir.count(x.shape[axis] for axis in axes)
    flat = given[axes[0]]
    if len(axes) > 1:
        flat, is_valid = ir.convert(0, "i64"), ir.convert(1, "bool")
        for axis in axes:
            size, index = x.shape[axis], ir.convert(given[axis], "i64")
            index = ir.select(index < 0, index + size, index)
            flat, is_valid = flat * size + index, is_valid & (index >= 0) & (index < size)
        flat = ir.select(is_valid, flat, count)
    x = ir.transpose(x, order)
    merged = ir.reshape(x, [*x.shape[:first], count, *x.shape[first + len(axes) :]])
    return Picks(order, x.shape, merged, first, flat)


@op("index.Tensor", "_unsafe_index")
def index(_: Call, x: Value, indices: list[Value | None]) -> Value:
    picks = _picks(x, indices)
    return ir.take(picks.merged, picks.indices, picks.axis)


@op("index_put", "_unsafe_index_put")
def index_put(c: Call, x: Value, indices: list[Value | None], values: Value, adds: bool) -> Value:
    x, values = c.promoted(x, values) if adds else (x, ir.convert(values, x.dtype))
    given = [(axis, each) for axis, each in enumerate(indices) if each is not None]
    if len(given) == 1 and (mask := given[0][1]).dtype == "bool":
        beyond = x.rank - given[0][0] - mask.rank
        split = max(values.rank - beyond, 0)
        # Every element that the mask picks gets the same.
        if ir.count(values.shape[:split]) == 1:
            values = ir.reshape(values, values.shape[split:])
            mask = ir.reshape(mask, mask.shape + [1] * beyond)
            return ir.select(mask, x + values if adds else values, x)

    picks = _picks(x, indices)
    before, after = picks.merged.shape[: picks.axis], picks.merged.shape[picks.axis + 1 :]
    shape = [*before, *picks.indices.shape, *after]
    values = ir.broadcast(ir.squeeze(values, list(range(values.rank - len(shape)))), shape)
    count = ir.count(picks.indices.shape)
    written = ir.scatter(
        picks.merged,
        ir.reshape(picks.indices, [1] * len(before) + [count] + [1] * len(after)),
        ir.reshape(values, [*before, count, *after]),
        picks.axis,
        "add" if adds else "replace",
    )
    back = [picks.order.index(axis) for axis in range(x.rank)]
    return ir.transpose(ir.reshape(written, picks.apart), back)


@op("masked_scatter")
def masked_scatter(_: Call, x: Value, mask: Value, source: Value) -> Value:
    if ir.count(source.shape) == 0:
        raise Unsupported("it has nothing to write")
    shape = ir.select(mask, x, x).shape
    hits = ir.reshape(ir.convert(ir.broadcast(mask, shape), "i64"), [ir.count(shape)])
    ranks = ir.each("maximum", ir.one("scan", hits, axis=0, combine="add") - 1, 0)
    picked = ir.take(ir.reshape(source, [ir.count(source.shape)]), ranks, 0)
    return ir.select(mask, ir.reshape(picked, shape), x)
