"""Views, and other ops that only move elements."""

from graft import _ir as ir
from graft._ir import Operand, Size, Value
from graft._torch.strides import hint, inverse, is_dense, order_of, restride
from graft._torch.table import Call, Unsupported, example, op

op("alias", "clone", "detach", "lift_fresh", "lift_fresh_copy", "prims::view_of")(lambda _, x: x)
op("copy.default")(lambda _, x, source, _non_blocking: ir.broadcast(source, x.shape))
op("permute")(lambda _, x, order: ir.transpose(x, [axis % x.rank for axis in order]))
op("transpose.int")(lambda _, x, a, b: ir.swap_axes(x, a, b) if x.rank else x)
op("t")(lambda _, x: ir.swap_axes(x, 0, -1) if x.rank else x)
op("unsqueeze")(lambda _, x, axis: ir.unsqueeze(x, [axis]))
op("sym_size.int")(lambda _, x, axis: x.shape[axis])
op("sym_numel")(lambda _, x: ir.count(x.shape))


def _is_left_open(size: Size) -> bool:
    return isinstance(size, int) and size == -1


@op("view.default", "_unsafe_view")
def view(_: Call, x: Value, shape: list[Size]) -> Value:
    known = ir.count(size for size in shape if not _is_left_open(size))
    return ir.reshape(x, [ir.count(x.shape) // known if _is_left_open(s) else s for s in shape])


@op("expand")
def expand(_: Call, x: Value, shape: list[Size], _implicit: bool) -> Value:
    own = [1] * (len(shape) - x.rank) + x.shape
    return ir.broadcast(x, [o if _is_left_open(s) else s for o, s in zip(own, shape, strict=True)])


@op("prims::broadcast_in_dim")
def broadcast_in_dim(_: Call, x: Value, shape: list[Size], axes: list[int]) -> Value:
    return ir.broadcast(ir.unsqueeze(x, [i for i in range(len(shape)) if i not in axes]), shape)


@op("squeeze")
def squeeze(c: Call, x: Value, axes: int | list[int] | None = None) -> Value:
    chosen = range(x.rank) if axes is None else [axes] if isinstance(axes, int) else axes
    # What follows was traced for one rank, also if a size that varies has since become 1.
    traced = example(c.node.args[0]).shape
    return ir.squeeze(x, [axis for axis in chosen if x.rank and hint(traced[axis]) == 1])


def _span(length: Size, start: Size, end: Size, step: int) -> tuple[Size, Size]:
    """The first index of a Python slice, and how many it has."""

    def clamped(index: Size) -> Size:
        if index < 0:
            return ir.native.greatest(index + length, 0)
        return ir.native.least(index, length)

    first = 0 if start is None else clamped(start)
    last = length if end is None else clamped(end)
    return first, (ir.native.greatest(last - first, 0) + step - 1) // step


@op("slice.Tensor")
def slice_of(_: Call, x: Value, axis: int, start: Size, end: Size, step: int) -> Value:
    return ir.cut(x, axis, *_span(x.shape[axis], start, end, step), step)


@op("select.int")
def select(_: Call, x: Value, axis: int, index: Size) -> Value:
    return ir.squeeze(ir.cut(x, axis, index + x.shape[axis] if index < 0 else index, 1), [axis])


@op("split_with_sizes")
def split(_: Call, x: Value, sizes: list[Size], axis: int) -> list[Value]:
    return [ir.cut(x, axis, sum(sizes[:i]), size) for i, size in enumerate(sizes)]


@op("cat")
def cat(c: Call, parts: list[Value], axis: int) -> Value:
    # An empty vector may stand beside tensors of any shape.
    fitting = [ir.convert(part, c.dtype) for part in parts if part.rank == c.result.ndim]
    return ir.concat(fitting, axis)


@op("flip")
def flip(_: Call, x: Value, axes: list[int]) -> Value:
    for axis in axes if x.rank else ():
        x = ir.native.reverse(x, axis)
    return x


@op("repeat")
def repeat(_: Call, x: Value, times: list[Size]) -> Value:
    pairs = list(zip(times, [1] * (len(times) - x.rank) + x.shape, strict=True))
    apart = ir.reshape(x, [n for _, size in pairs for n in (1, size)])
    stretched = ir.broadcast(apart, [n for pair in pairs for n in pair])
    return ir.reshape(stretched, [count * size for count, size in pairs])


@op("unfold")
def unfold(_: Call, x: Value, axis: int, size: int, step: int) -> Value:
    if x.rank == 0 or size == 0:
        raise Unsupported("its windows are empty")
    seen = ir.native.windows(ir.swap_axes(x, axis, -1), [size], [step], [1])
    return ir.swap_axes(seen, axis % x.rank, -2)


@op("diagonal")
def diagonal(_: Call, x: Value, offset: int, a: int, b: int) -> Value:
    a, b = a % x.rank, b % x.rank
    x = ir.transpose(x, [*(axis for axis in range(x.rank) if axis not in (a, b)), a, b])
    *lead, rows, columns = x.shape
    top, left = max(-offset, 0), max(offset, 0)
    length = max(min(rows - top, columns - left), 0)
    flat = ir.reshape(x, [*lead, rows * columns])
    return ir.cut(flat, -1, top * columns + left if length else 0, length, columns + 1)


def _storage(c: Call, x: Value) -> Value:
    """Of the first argument, as PyTorch would lay it out."""
    stored = example(c.node.args[0])
    if not is_dense(stored) or hint(stored.storage_offset()) != 0:
        raise Unsupported("it reads the storage behind a view")
    return ir.reshape(ir.transpose(x, order_of(stored)), [ir.count(x.shape)])


def _strided(flat: Value, shape: list[Size], strides: list[Size], offset: Size) -> Value:
    return restride(ir.cut(flat, 0, offset or 0, flat.shape[0] - (offset or 0)), shape, strides)


op("as_strided")(lambda c, x, *view: _strided(_storage(c, x), *view))


@op("as_strided_scatter")
def as_strided_scatter(c: Call, x: Value, part: Value, *view: Size) -> Value:
    flat, order = _storage(c, x), order_of(example(c.node.args[0]))
    places = _strided(ir.iota(flat.shape[0]), *view)
    places, part = (ir.reshape(each, [ir.count(part.shape)]) for each in (places, part))
    flat = ir.scatter(flat, places, ir.convert(part, x.dtype), 0, "replace")
    return ir.transpose(ir.reshape(flat, [x.shape[axis] for axis in order]), inverse(order))


@op("resize")
def resize(c: Call, x: Value, shape: list[Size]) -> Value:
    flat, count = _storage(c, x), ir.count(shape)
    longer = ir.pad(flat, 0, 0, ir.native.greatest(count - flat.shape[0], 0))
    return ir.reshape(ir.cut(longer, 0, 0, count), shape)


def replace(x: Value, part: Value, axis: int, start: Size) -> Value:
    """`x` with a run of its elements along an axis replaced."""
    end = start + part.shape[axis]
    parts = [ir.cut(x, axis, 0, start), part, ir.cut(x, axis, end, x.shape[axis] - end)]
    return ir.concat([p for p in parts if p is part or p.shape[axis] != 0], axis)


@op("slice_scatter")
def slice_scatter(
    c: Call, x: Value, part: Value, axis: int, start: Size, end: Size, step: int
) -> Value:
    first, count = _span(x.shape[axis], start, end, step)
    part = ir.convert(part, c.dtype)
    if step == 1:
        return replace(x, part, axis, first)
    if count == 0:
        return x
    distance = ir.iota(x.shape[axis]) - first
    nearest = ir.each("clamp", distance / step, 0, count - 1)
    is_hit = ir.along(ir.equal(nearest * step, distance), axis, x.rank)
    return ir.select(is_hit, ir.take(part, nearest, axis), x)


@op("select_scatter")
def select_scatter(c: Call, x: Value, part: Value, axis: int, index: Size) -> Value:
    is_hit = ir.equal(ir.positions(x, axis), index + x.shape[axis] if index < 0 else index)
    return ir.select(is_hit, ir.unsqueeze(ir.convert(part, c.dtype), [axis]), x)


def _by_axis(amounts: list[Size]) -> list[tuple[int, Size, Size]]:
    return [(-1 - i, amounts[2 * i], amounts[2 * i + 1]) for i in range(len(amounts) // 2)]


@op("constant_pad_nd")
def constant_pad(_: Call, x: Value, amounts: list[Size], fill: Operand) -> Value:
    for axis, before, after in _by_axis(amounts):
        front, back = ir.native.greatest(before, 0), ir.native.greatest(after, 0)
        length = x.shape[axis] + before + after
        x = ir.cut(ir.pad(x, axis, front, back, fill), axis, front - before, length)
    return x


@op(*(f"replication_pad{axes}d_backward" for axes in (1, 2, 3)))
def replication_pad_backward(_: Call, dy: Value, x: Value, amounts: list[Size]) -> Value:
    dy = ir.widened(dy)
    for axis, before, _after in _by_axis(amounts):
        sources = ir.each("clamp", ir.positions(dy, axis) - before, 0, x.shape[axis] - 1)
        sources = ir.reshape(sources, [1] * (dy.rank - sources.rank) + sources.shape)
        shape = dy.shape
        shape[axis] = x.shape[axis]
        dy = ir.scatter(ir.full(shape, 0, dy.dtype), sources, dy, axis, "add")
    return dy
