"""Functions on tensors, beyond their operators and methods. Arrays and numbers serve too."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graft import _ir as ir
from graft._eager import formulas
from graft._eager.dispatch import op, state
from graft._eager.dtypes import floated, promoted, short_name
from graft._eager.indexing import as_shape, as_size
from graft._eager.tensor import Tensor, as_axes, as_axis, carrier, operand
from graft._errors import error
from graft._ir import Value

__all__ = [
    "arange",
    "average_pool",
    "broadcast_to",
    "concatenate",
    "conv",
    "cos",
    "cross_entropy",
    "dropout",
    "erf",
    "exp",
    "floor",
    "full",
    "gelu",
    "layer_norm",
    "log",
    "log_softmax",
    "max_pool",
    "maximum",
    "minimum",
    "relu",
    "sigmoid",
    "sin",
    "softmax",
    "sqrt",
    "stack",
    "stop_gradient",
    "tanh",
    "where",
]

Window = int | Sequence[int]


def _together(*values: Any) -> list[Tensor]:
    """A number takes the type of the others."""
    others = (operand(x) for x in values if not isinstance(x, int | float))
    beside = next(others, None)
    return [operand(x, beside) for x in values]


def _on_floats(name: str, **attributes: object) -> Callable[[Any], Tensor]:
    def formula(x: Value) -> Value:
        return ir.each(name, floated(x), **attributes)

    return lambda x: op(name, formula)(operand(x))[0]


exp, log, sqrt, erf = map(_on_floats, ("exp", "log", "sqrt", "erf"))
sin, cos, tanh, floor = map(_on_floats, ("sin", "cos", "tanh", "floor"))
sigmoid, gelu = _on_floats("sigmoid"), _on_floats("gelu", approximate=0)


def relu(x: Any) -> Tensor:
    return op("relu", ir.each, "relu")(operand(x))[0]


def _each(name: str, *values: Value) -> Value:
    return ir.each(name, *promoted(values))


def maximum(a: Any, b: Any) -> Tensor:
    return op("maximum", _each, "maximum")(*_together(a, b))[0]


def minimum(a: Any, b: Any) -> Tensor:
    return op("minimum", _each, "minimum")(*_together(a, b))[0]


def _where(condition: Value, yes: Value, no: Value) -> Value:
    return ir.select(ir.convert(condition, "bool"), *promoted([yes, no]))


def where(condition: Any, yes: Any, no: Any) -> Tensor:
    """What it does not pick has no gradient, even where its slope is not finite."""
    return op("where", _where)(operand(condition), *_together(yes, no))[0]


def stop_gradient(x: Any) -> Tensor:
    x = operand(x)
    if state.trace is None:
        return Tensor(x._native, x._place)
    return op("stop_gradient", ir.native.stop_gradient)(x)[0]


def broadcast_to(x: Any, shape: Any) -> Tensor:
    return op("broadcast_to", formulas.broadcast)(operand(x), carrier(as_shape(shape)))[0]


def full(shape: Any, value: Any, dtype: DTypeLike | None = None) -> Tensor:
    """Like `arange`, it lies on the default device, and follows any tensor that it meets."""
    number = (
        np.float64(value)
        if isinstance(value, float) and dtype and short_name(dtype) == "f64"
        else value
    )
    return _loose(
        broadcast_to(number if dtype is None else operand(number).astype(dtype), shape), number
    )


def _arange(sizes: Value) -> Value:
    return ir.iota(sizes.shape[0])


def arange(count: Any) -> Tensor:
    return _loose(op("arange", _arange)(carrier([as_size("the count", count)]))[0])


def _loose(x: Tensor, source: object = None) -> Tensor:
    return x if state.trace is not None or isinstance(source, Tensor) else Tensor(x._native)


def _join(axis: int, _count: int, stacks: bool, *parts: Value) -> Value:
    return ir.concat([ir.unsqueeze(x, [axis]) if stacks else x for x in promoted(parts)], axis)


def _joined(name: str, parts: Sequence[Any], axis: int) -> Tensor:
    if len(parts) == 0:
        raise error(f"{name} was given no tensors", "at least one")
    return op(name, _join, as_axis(axis), len(parts), name == "stack")(*map(operand, parts))[0]


def concatenate(parts: Sequence[Any], axis: int = 0) -> Tensor:
    return _joined("concatenate", parts, axis)


def stack(parts: Sequence[Any], axis: int = 0) -> Tensor:
    return _joined("stack", parts, axis)


def _along(formula: Callable[[Value, int], Value], axis: int, x: Value) -> Value:
    return formula(floated(x), axis)


def softmax(x: Any, axis: int = -1) -> Tensor:
    return op("softmax", _along, ir.native.softmax, as_axis(axis))(operand(x))[0]


def log_softmax(x: Any, axis: int = -1) -> Tensor:
    return op("log_softmax", _along, ir.native.log_softmax, as_axis(axis))(operand(x))[0]


def _layer_norm(epsilon: float, *values: Value) -> Value:
    x, scale, bias = promoted(values)
    return ir.native.layer_norm(x, scale, bias, -1, epsilon)


def layer_norm(x: Any, scale: Any = 1.0, bias: Any = 0.0, epsilon: float = 1e-5) -> Tensor:
    """Over the last axis."""
    return op("layer_norm", _layer_norm, float(epsilon))(*_together(x, scale, bias))[0]


def cross_entropy(scores: Any, labels: Any) -> Tensor:
    """A Trainer's loss of that name. It is NaN if a label is out of range."""
    return op("cross_entropy", ir.native.cross_entropy)(operand(scores), operand(labels))[0]


def _window(x: Value, **settings: tuple[int, ...]) -> dict[str, Any]:
    """One number serves all the axes after the batch and the channels."""
    how = {
        name: sizes * (x.rank - 2) if len(sizes) == 1 else sizes for name, sizes in settings.items()
    }
    return how | {"after": how["before"]}


def _conv(strides: Any, before: Any, dilations: Any, groups: int, *values: Value) -> Value:
    x, w = promoted(values)
    how = _window(x, strides=strides, before=before, dilations=dilations)
    return ir.one("conv", x, ir.fixed(w), **how, groups=groups)


def conv(
    x: Any,
    weights: Any,
    stride: Window = 1,
    padding: Window = 0,
    dilation: Window = 1,
    groups: int = 1,
) -> Tensor:
    """Of x [batch, channels, ...] with weights [outputs, channels / groups, ...]."""
    settings = map(as_axes, (stride, padding, dilation))
    return op("conv", _conv, *settings, as_axis(groups))(operand(x), operand(weights))[0]


def _pool(name: str, kernel: Any, strides: Any, before: Any, x: Value) -> Value:
    how = _window(x, kernel=kernel, strides=strides or kernel, before=before, dilations=(1,))
    return ir.one(name, x, **how, ceil=0, count_padding=1)


def max_pool(x: Any, size: Window, stride: Window | None = None, padding: Window = 0) -> Tensor:
    """The stride is the size, unless it is given."""
    return op("max_pool", _pool, "max_pool", *map(as_axes, (size, stride, padding)))(operand(x))[0]


def average_pool(x: Any, size: Window, stride: Window | None = None, padding: Window = 0) -> Tensor:
    """Padding counts as zeros."""
    settings = map(as_axes, (size, stride, padding))
    return op("average_pool", _pool, "average_pool", *settings)(operand(x))[0]


def _dropout(rate: float, x: Value, key: Value, counter: Value) -> Value:
    words = (ir.convert(ir.reshape(word, []), "u64") for word in (key, counter))
    chance = ir.native.random_uniform(*words, x.shape, "f32")  # type: ignore[call-arg,arg-type]
    return ir.select(chance >= rate, floated(x) * (1 / (1 - rate)), 0)


def dropout(x: Any, rate: float, seed: Any = None) -> Tensor:
    """Without a seed it drops only in a Trainer's `step`, and is otherwise the identity."""
    if not 0 <= rate < 1:
        raise error(f"the rate of dropout cannot be {rate}", "a number from 0 to below 1")
    trace, counter = state.trace, 0
    if seed is None and trace is not None and trace.key is not None:
        trace.draws += 1
        seed, counter = Tensor(trace.key, trace), trace.draws
    if seed is None or rate == 0:
        return operand(x)
    return op("dropout", _dropout, float(rate))(*map(operand, (x, seed, counter)))[0]
