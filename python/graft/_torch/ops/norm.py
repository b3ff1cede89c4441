"""Softmax and the norms, with their gradients."""

from functools import partial

from graft import _ir as ir
from graft._ir import Size, Value
from graft._torch.ops.reduction import on_lines
from graft._torch.table import Call, op

Maybe = Value | None


def softmax(name: str, _: Call, x: Value, axis: int, _widens: bool = False) -> Value:
    return on_lines(ir.widened(x), axis, lambda x, axis: ir.one(name, x, axis=axis))


op("_softmax")(partial(softmax, "softmax"))
op("_log_softmax")(partial(softmax, "log_softmax"))


def _affine(x: Value, scale: Maybe, bias: Maybe, shape: list[Size]) -> list[Value]:
    """In the type of `x`, with this shape."""
    return [
        ir.full(shape, neutral, x.dtype)
        if given is None
        else ir.reshape(ir.convert(given, x.dtype), shape)
        for given, neutral in ((scale, 1), (bias, 0))
    ]


def _inverse_deviation(variance: Value, epsilon: float) -> Value:
    return 1 / ir.each("sqrt", variance + epsilon)


def _moments(x: Value, first: int, epsilon: float) -> list[Value]:
    # As `layer_norm` spells them, so that they are computed once.
    axes = range(first, x.rank)
    centre = ir.mean(x, axes)
    return [centre, _inverse_deviation(ir.mean((x - centre) * (x - centre), axes), epsilon)]


def _gradients(axes: list[int], x: Value, *others: Value) -> list[Value]:
    """Of x, its scale and its bias, for the scale, the mean, the inverse deviation and dy."""
    operands = [ir.convert(each, ir.wide(x.dtype)) for each in (x, *others)]
    return ir.native.apply("norm_gradient", operands, axes=axes)


@op("native_layer_norm")
def layer_norm(
    _: Call, x: Value, shape: list[Size], scale: Maybe, bias: Maybe, epsilon: float
) -> list[Value]:
    x, first = ir.widened(x), x.rank - len(shape)
    y = ir.one("layer_norm", x, *_affine(x, scale, bias, shape), axis=first, epsilon=epsilon)
    return [y, *_moments(x, first, epsilon)]


@op("native_layer_norm_backward")
def layer_norm_backward(
    _: Call,
    dy: Value,
    x: Value,
    shape: list[Size],
    centre: Value,
    inverse: Value,
    scale: Maybe,
    *_unused: object,
) -> list[Value]:
    axes = list(range(x.rank - len(shape), x.rank))
    return _gradients(axes, x, _affine(ir.widened(x), scale, None, shape)[0], centre, inverse, dy)


def _grouped(x: Value, groups: int) -> Value:
    return ir.reshape(x, [x.shape[0], groups, x.shape[1] // groups, ir.count(x.shape[2:])])


@op("native_group_norm")
def group_norm(
    _: Call, x: Value, scale: Maybe, bias: Maybe, *sizes_groups_epsilon: Size
) -> list[Value]:
    batch, channels, _area, groups, epsilon = sizes_groups_epsilon
    parts = _grouped(ir.widened(x), groups)
    affine = _affine(parts, scale, bias, [groups, channels // groups, 1])
    y = ir.one("layer_norm", parts, *affine, axis=2, epsilon=epsilon)
    moments = [ir.reshape(each, [batch, groups]) for each in _moments(parts, 2, epsilon)]
    return [ir.reshape(y, x.shape), *moments]


@op("native_group_norm_backward")
def group_norm_backward(
    _: Call, dy: Value, x: Value, centre: Value, inverse: Value, scale: Maybe, *sizes: Size
) -> list[Value]:
    batch, channels, _area, groups, _wanted = sizes
    dx, *others = _gradients(
        [2, 3],
        _grouped(x, groups),
        _affine(ir.widened(x), scale, None, [groups, channels // groups, 1])[0],
        *(ir.reshape(each, [batch, groups, 1, 1]) for each in (centre, inverse)),
        _grouped(dy, groups),
    )
    return [ir.reshape(dx, x.shape), *(ir.reshape(each, [channels]) for each in others)]


@op("_native_batch_norm_legit_functional")
def batch_norm(
    c: Call,
    x: Value,
    scale: Maybe,
    bias: Maybe,
    old_mean: Value,
    old_variance: Value,
    is_training: bool,
    momentum: float,
    epsilon: float,
) -> list[Value]:
    x, old_mean, old_variance = c.promoted(x, old_mean, old_variance)
    affine = _affine(x, scale, bias, [x.shape[1]])
    if not is_training:
        y = ir.one("batch_norm", x, *affine, old_mean, old_variance, epsilon=epsilon)
        nothing = ir.full([0], 0, x.dtype)
        return [y, nothing, nothing, old_mean, old_variance]
    y, centre, variance = ir.native.apply("batch_norm_training", [x, *affine], epsilon=epsilon)
    count = ir.convert(ir.count([x.shape[0], *x.shape[2:]]), x.dtype)
    return [
        y,
        centre,
        _inverse_deviation(variance, epsilon),
        old_mean + (centre - old_mean) * momentum,
        old_variance + (variance * (count / (count - 1)) - old_variance) * momentum,
    ]


@op("_native_batch_norm_legit_no_training")
def batch_norm_for_inference(
    c: Call, x: Value, scale: Maybe, bias: Maybe, mean: Value, variance: Value, _: float, eps: float
) -> list[Value]:
    return batch_norm(c, x, scale, bias, mean, variance, False, 0, eps)[:3]


@op("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(
    c: Call, x: Value, scale: Maybe, bias: Maybe, _is_training: bool, _momentum: float, eps: float
) -> list[Value]:
    zero = ir.convert(0, x.dtype)
    return batch_norm(c, x, scale, bias, zero, zero, True, 0, eps)[:3]


@op("native_batch_norm_backward")
def batch_norm_backward(
    c: Call,
    dy: Value,
    x: Value,
    scale: Maybe,
    old_mean: Value,
    old_variance: Value,
    centre: Value,
    inverse: Value,
    is_training: bool,
    epsilon: float,
    _wanted: list[bool],
) -> list[Value]:
    x, dy = c.promoted(x, dy)
    shape = [1, x.shape[1]] + [1] * (x.rank - 2)
    if not is_training:
        centre, inverse = old_mean, _inverse_deviation(ir.widened(old_variance), epsilon)
    factor, centre, inverse = _affine(x, scale, None, shape)[0], *_affine(x, centre, inverse, shape)
    dx, *others = _gradients([0, *range(2, x.rank)], x, factor, centre, inverse, dy)
    if not is_training:
        dx = dy * (factor * inverse)
    return [dx, *(ir.reshape(each, [x.shape[1]]) for each in others)]


@op("_weight_norm_interface_backward")
def weight_norm_backward(
    c: Call, dw: Value, direction: Value, length: Value, norm: Value, axis: int
) -> list[Value]:
    dw, direction, length, norm = c.promoted(dw, direction, length, norm)
    along = ir.total(dw * direction, set(range(dw.rank)) - {axis % dw.rank}) / norm
    return [(dw - direction * (along / norm)) * (length / norm), along]
