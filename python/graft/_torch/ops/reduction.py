"""Reductions, scans and sorting."""

import math
from collections.abc import Callable
from functools import partial

from graft import _ir as ir
from graft._ir import Size, Value
from graft._torch.table import Call, op

Axes = int | list[int] | None


def _axes(x: Value, axes: Axes) -> list[int]:
    chosen = [axes] if isinstance(axes, int) else axes or range(x.rank)
    return [axis % x.rank for axis in chosen if x.rank]


def _kept(x: Value, axes: list[int], keeps: bool) -> Value:
    return x if keeps else ir.squeeze(x, axes)


def reduce(name: str, c: Call, x: Value, axes: Axes = None, keeps: bool = False) -> Value:
    chosen = _axes(x, axes)
    return _kept(ir.native.reduce(name, ir.widened(ir.convert(x, c.dtype)), chosen), chosen, keeps)


op("sum")(partial(reduce, "reduce_sum"))
op("prod")(partial(reduce, "reduce_product"))
op("mean")(partial(reduce, "mean"))
op("amax", "max.default")(partial(reduce, "reduce_max"))
op("amin", "min.default")(partial(reduce, "reduce_min"))


def vote(name: str, _: Call, x: Value, axes: Axes = None, keeps: bool = False) -> Value:
    chosen = [] if axes == [] else _axes(x, axes)
    truths = ir.convert(ir.convert(x, "bool"), "i32")
    return _kept(ir.native.reduce(name, truths, chosen) > 0, chosen, keeps)


op("any")(partial(vote, "reduce_max"))
op("all")(partial(vote, "reduce_min"))


def extreme(name: str, _: Call, x: Value, axis: int, keeps: bool) -> list[Value]:
    if x.rank == 0:
        return [x, ir.convert(0, "i64")]
    return [_kept(y, [axis], keeps) for y in ir.extreme(name, x, axis)]


def position(name: str, c: Call, x: Value, axis: int | None, keeps: bool) -> Value:
    if axis is not None:
        return extreme(name, c, x, axis, keeps)[1]
    flat = extreme(name, c, ir.reshape(x, [ir.count(x.shape)]), 0, False)[1]
    return ir.reshape(flat, [1] * x.rank if keeps else [])


op("max.dim")(partial(extreme, "reduce_max"))
op("min.dim")(partial(extreme, "reduce_min"))
op("argmax")(partial(position, "reduce_max"))
op("argmin")(partial(position, "reduce_min"))


@op("var_mean.correction")
def var_mean(c: Call, x: Value, axes: Axes, correction: float | None, keeps: bool) -> list[Value]:
    chosen = _axes(x, axes)
    x, count, lost = c.promoted(
        x, ir.count(x.shape[axis] for axis in chosen), 1 if correction is None else correction
    )
    centre = ir.mean(x, chosen)
    variance = ir.total((x - centre) * (x - centre), chosen) / ir.each("maximum", count - lost, 0)
    return [_kept(y, chosen, keeps) for y in (variance, centre)]


op("var.correction")(lambda *arguments: var_mean(*arguments)[0])


@op("linalg_vector_norm")
def vector_norm(c: Call, x: Value, order: float, axes: Axes, keeps: bool) -> Value:
    chosen = _axes(x, axes)
    sizes = ir.each("abs", *c.promoted(x))
    if math.isinf(order):
        norm = ir.native.reduce("reduce_max" if order > 0 else "reduce_min", sizes, chosen)
    elif order == 0:
        norm = ir.total(ir.convert(~ir.equal(sizes, 0), sizes.dtype), chosen)
    else:
        powers = ir.total(ir.each("pow", sizes, order), chosen)
        norm = ir.each("sqrt", powers) if order == 2 else ir.each("pow", powers, 1 / order)
    return _kept(norm, chosen, keeps)


@op("_cdist_forward")
def cdist(c: Call, a: Value, b: Value, order: float, _mode: int | None) -> Value:
    return vector_norm(c, ir.unsqueeze(a, [-2]) - ir.unsqueeze(b, [-3]), order, -1, False)


@op("_pdist_forward")
def pdist(c: Call, x: Value, order: float) -> Value:
    pairs = [(i, j) for i in range(x.shape[0]) for j in range(i + 1, x.shape[0])]
    a, b = (ir.take(x, ir.native.table([p[side] for p in pairs], "i64"), 0) for side in (0, 1))
    return vector_norm(c, a - b, order, -1, False)


def on_lines(x: Value, axis: int, function: Callable[[Value, int], Value]) -> Value:
    """A scalar counts as a line of one element."""
    if x.rank == 0:
        return ir.reshape(function(ir.reshape(x, [1]), 0), [])
    return function(x, axis % x.rank)


def scan(combine: str, c: Call, x: Value, axis: int) -> Value:
    x = ir.widened(ir.convert(x, c.dtype))
    return on_lines(x, axis, lambda x, axis: ir.one("scan", x, axis=axis, combine=combine))


op("cumsum")(partial(scan, "add"))
op("cumprod")(partial(scan, "mul"))


@op("topk")
def topk(_: Call, x: Value, k: Size, axis: int, descends: bool, _sorts: bool = True) -> list[Value]:
    if x.rank == 0:
        return [x, ir.convert(0, "i64")]
    order = ir.native.sort(x, axis, descends, x.shape[axis] if k is None else k)
    return [ir.gather(x, order, axis), order]


op("sort.default")(lambda c, x, axis, descends: topk(c, x, None, axis, descends))
op("sort.stable")(lambda c, x, _stable, axis, descends: topk(c, x, None, axis, descends))
