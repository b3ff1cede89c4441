"""Pooling, and its gradients."""

import math
from functools import partial
from typing import Any

from graft import _ir as ir
from graft._ir import Size, Value
from graft._torch.ops.linear import per_axis
from graft._torch.table import Call, op

Sizes = list[Size]


def _window(
    axes: int, kernel: Sizes, strides: Sizes, padding: Sizes, dilations: Sizes, ceil: bool
) -> dict[str, Any]:
    return {
        "kernel": per_axis(kernel, axes),
        "strides": per_axis(strides or kernel, axes),
        "dilations": per_axis(dilations, axes),
        "before": per_axis(padding, axes),
        "after": per_axis(padding, axes),
        "ceil": int(ceil),
    }


def _each_window(x: Value, pooled: Sizes, fill: float, how: dict[str, Any]) -> Value:
    for i, (size, stride) in enumerate(zip(how["kernel"], how["strides"], strict=True)):
        axis = i - len(pooled)
        reach = (pooled[i] - 1) * stride + (size - 1) * how["dilations"][i] + 1
        after = ir.native.greatest(reach - how["before"][i] - x.shape[axis], 0)
        x = ir.cut(ir.pad(x, axis, how["before"][i], after, fill), axis, 0, reach)
    return ir.native.windows(x, how["kernel"], how["strides"], how["dilations"])


def max_pool(axes: int, _: Call, x: Value, *window: Any) -> list[Value]:
    how = _window(axes, *window)
    y = ir.one("max_pool", x, **how)
    taps, image, nowhere = list(range(-axes, 0)), x.shape[-axes:], 2**62
    seen = _each_window(x, y.shape[-axes:], 0, how)
    places = _each_window(
        ir.reshape(ir.iota(ir.count(image)), image), y.shape[-axes:], nowhere, how
    )
    wins = ir.equal(seen, ir.unsqueeze(y, taps)) | ir.is_nan(seen)
    return [
        y,
        ir.squeeze(ir.native.reduce("reduce_min", ir.select(wins, places, nowhere), taps), taps),
    ]


def max_pool_backward(axes: int, _: Call, dy: Value, x: Value, *window_and_indices: Any) -> Value:
    return ir.one("max_pool_gradient", x, dy, **_window(axes, *window_and_indices[:-1]))


def average_pool(
    axes: int,
    tensors: list[Value],
    kernel: Sizes,
    strides: Sizes,
    padding: Sizes,
    ceil: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Value:
    """For x alone, or with dy the gradient."""
    how = _window(axes, kernel, strides, padding, [1], ceil)
    x, *dy = (ir.widened(each) for each in tensors)
    if divisor is not None:
        # With padding for any overhang, every window counts the same.
        pooled = ir.one("max_pool", x, **how).shape[-axes:]
        ends = zip(
            pooled, how["strides"], how["kernel"], how["before"], x.shape[-axes:], strict=True
        )
        after = [ir.native.greatest((n - 1) * s + k - b - size, 0) for n, s, k, b, size in ends]
        how |= {"after": after, "ceil": 0}
    how["count_padding"] = int(counts_padding or divisor is not None)
    y = ir.one("average_pool_gradient" if dy else "average_pool", x, *dy, **how)
    return y if divisor is None else y * (math.prod(how["kernel"]) / divisor)


def _bins(length: int, count: int) -> list[range]:
    return [range(i * length // count, -(-(i + 1) * length // count)) for i in range(count)]


def _mix(x: Value, axis: int, recipes: list[dict[int, float]]) -> Value:
    """Each element along the axis becomes a weighted sum of some."""
    most = max(map(len, recipes))
    terms = [term for each in recipes for term in [*each.items(), *[(0, 0)] * (most - len(each))]]
    indices = ir.reshape(ir.native.table([i for i, _ in terms], "i64"), [len(recipes), most])
    weights = ir.native.table([weight for _, weight in terms], x.dtype)
    weights = ir.reshape(weights, indices.shape + [1] * (-1 - axis))
    products = ir.select(weights > 0, ir.take(x, indices, axis) * weights, 0)
    return ir.squeeze(ir.total(products, [axis]), [axis])


def _even_kernel(image: Sizes, pooled: Sizes) -> Sizes | None:
    pairs = list(zip(image, pooled, strict=True))
    return None if any(size % n for size, n in pairs) else [size // n for size, n in pairs]


@op("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def adaptive_pool(_: Call, x: Value, shape: Sizes) -> Value:
    if kernel := _even_kernel(x.shape[-len(shape) :], shape):
        return average_pool(len(shape), [x], kernel, kernel, [0], False, True, None)
    x = ir.widened(x)
    for axis in range(-len(shape), 0):
        bins = _bins(int(x.shape[axis]), int(shape[axis]))
        x = _mix(x, axis, [dict.fromkeys(each, 1 / len(each)) for each in bins])
    return x


def adaptive_pool_backward(axes: int, _: Call, dy: Value, x: Value) -> Value:
    if kernel := _even_kernel(x.shape[-axes:], dy.shape[-axes:]):
        return average_pool(axes, [x, dy], kernel, kernel, [0], False, True, None)
    dy = ir.widened(dy)
    for axis in range(-axes, 0):
        bins = list(enumerate(_bins(int(x.shape[axis]), int(dy.shape[axis]))))
        shares = [{j: 1 / len(b) for j, b in bins if i in b} for i in range(x.shape[axis])]
        dy = _mix(dy, axis, shares)
    return dy


def adaptive_max_pool_backward(axes: int, _: Call, dy: Value, x: Value, winners: Value) -> Value:
    def flat(y: Value) -> Value:
        return ir.reshape(y, [*y.shape[:-axes], ir.count(y.shape[-axes:])])

    zeros = flat(ir.full(x.shape, 0, ir.wide(x.dtype)))
    return ir.reshape(ir.scatter(zeros, flat(winners), flat(ir.widened(dy)), -1, "add"), x.shape)


for n in (2, 3):
    op(f"adaptive_max_pool{n}d_backward")(partial(adaptive_max_pool_backward, n))
    op(f"max_pool{n}d_with_indices")(partial(max_pool, n))
    op(f"max_pool{n}d_with_indices_backward")(partial(max_pool_backward, n))
    op(f"avg_pool{n}d")(lambda _, x, *how, n=n: average_pool(n, [x], *how))
    op(f"avg_pool{n}d_backward")(lambda _, dy, x, *how, n=n: average_pool(n, [x, dy], *how))
    op(f"_adaptive_avg_pool{n}d_backward")(partial(adaptive_pool_backward, n))
