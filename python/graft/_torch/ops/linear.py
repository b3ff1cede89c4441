"""Matrix products and convolutions, and the gradients of the latter."""

from typing import Any

from graft import _ir as ir
from graft._ir import Operand, Size, Value
from graft._torch.table import Call, op

op("mm", "bmm", "mv", "dot")(lambda c, a, b: ir.matmul(*(ir.convert(x, c.dtype) for x in (a, b))))


@op("addmm", "baddbmm")
def addmm(c: Call, bias: Value, a: Value, b: Value, beta: Operand, alpha: Operand) -> Value:
    product, bias, times, bias_times = c.promoted(ir.matmul(a, b), bias, alpha, beta)
    # With a beta of 0, not even a NaN in the bias counts.
    return product * times if beta == 0 else product * times + bias * bias_times


def per_axis(sizes: list[Size], axes: int) -> list[Size]:
    return sizes * axes if len(sizes) == 1 else sizes


def _window(
    w: Value, strides: list[int], padding: list[Size], dilations: list[int], groups: int
) -> dict[str, Any]:
    axes = w.rank - 2
    return {
        "strides": per_axis(strides, axes),
        "dilations": per_axis(dilations, axes),
        "before": per_axis(padding, axes),
        "after": per_axis(padding, axes),
        "groups": groups,
    }


@op("convolution")
def convolution(
    c: Call,
    x: Value,
    w: Value,
    bias: Value | None,
    strides: list[int],
    padding: list[Size],
    dilations: list[int],
    is_transposed: bool,
    extra: list[Size],
    groups: int,
) -> Value:
    how = _window(w, strides, padding, dilations, groups)
    if is_transposed:
        how["after"] = [
            a - b for a, b in zip(how["after"], per_axis(extra, w.rank - 2), strict=True)
        ]
    y = ir.one("conv_transpose" if is_transposed else "conv", x, ir.fixed(w), **how)
    return y if bias is None else y + ir.along(ir.convert(bias, c.dtype), 1, y.rank)


@op("convolution_backward")
def convolution_backward(
    _: Call,
    dy: Value,
    x: Value,
    w: Value,
    _bias_shape: object,
    strides: list[int],
    padding: list[Size],
    dilations: list[int],
    is_transposed: bool,
    _extra: list[Size],
    groups: int,
    _wanted: list[bool],
) -> list[Value]:
    w = ir.fixed(w)
    how, kernel = _window(w, strides, padding, dilations, groups), w.shape[2:]
    if is_transposed:
        dx = ir.one("conv", dy, w, **how)
        dw = ir.one("conv_weight_gradient", dy, x, **how, kernel=kernel)
    else:
        reach = [
            (dy.shape[i + 2] - 1) * how["strides"][i] + (size - 1) * how["dilations"][i] + 1
            for i, size in enumerate(kernel)
        ]
        after = [reach[i] - before - x.shape[i + 2] for i, before in enumerate(how["before"])]
        dx = ir.one("conv_transpose", dy, w, **(how | {"after": after}))
        dw = ir.one("conv_weight_gradient", x, dy, **how, kernel=kernel)
    lines = ir.total(ir.widened(dy), [-1])
    return [dx, dw, ir.reshape(ir.total(lines, [0, *range(2, dy.rank - 1)]), [dy.shape[1]])]
