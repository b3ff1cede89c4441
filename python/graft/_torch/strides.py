"""PyTorch's tensors have strides, and the engine's inputs and outputs are row-major.

A tensor crosses as the row-major array that it is a view of, and the graph spells out the view.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import optimization_hint
from torch.utils.dlpack import to_dlpack

from graft import _ir as ir
from graft import _native
from graft._ir import Size, Value

Order = tuple[int, ...]
"""The axes of a tensor, from the outermost in memory to the innermost."""


def hint(size: Any) -> int:
    """A typical value, with no guard left on it."""
    return size if isinstance(size, int) else int(optimization_hint(size, fallback=4))


def order_of(tensor: Any) -> Order:
    """Axes of one element stay where they are."""
    moving = [axis for axis, size in enumerate(tensor.shape) if hint(size) != 1]
    ranked = iter(sorted(moving, key=lambda axis: -hint(tensor.stride(axis))))
    return tuple(next(ranked) if axis in moving else axis for axis in range(tensor.ndim))


def is_dense(tensor: Any) -> bool:
    """Whether its elements fill a stretch of memory, each once."""
    shape, step = [hint(size) for size in tensor.shape], 1
    for axis in reversed(order_of(tensor)):
        if shape[axis] != 1 and hint(tensor.stride(axis)) != step:
            return 0 in shape
        step *= shape[axis]
    return True


def inverse(order: Sequence[int]) -> Order:
    return tuple(order.index(axis) for axis in range(len(order)))


def restride(flat: Value, shape: Sequence[Size], strides: Sequence[Size]) -> Value:
    """As `torch.as_strided`."""
    if ir.count(shape) == 0:
        return ir.full(shape, 0, flat.dtype)
    moving = [axis for axis, size in enumerate(shape) if size != 1 and strides[axis] != 0]
    outermost_first = sorted(moving, key=lambda axis: -strides[axis])
    ir.cut(flat, 0, sum((shape[i] - 1) * strides[i] for i in moving), 1)  # Checks the bounds.

    # Slices can say it if each axis fits into one step of the axis before.
    view = flat
    for axis in outermost_first:
        *lead, room = view.shape
        size, stride = shape[axis], strides[axis]
        if lead and (size - 1) * stride >= room - _reach(shape, strides, outermost_first, axis):
            return _gathered(flat, shape, strides)
        view = ir.pad(view, -1, 0, ir.native.greatest(size * stride - room, 0))
        view = ir.reshape(ir.cut(view, -1, 0, size * stride), [*lead, size, stride])
    view = ir.squeeze(ir.cut(view, -1, 0, 1), [-1])
    view = ir.transpose(view, [outermost_first.index(axis) for axis in moving])
    return ir.broadcast(
        ir.unsqueeze(view, [i for i in range(len(shape)) if i not in moving]), shape
    )


def _reach(shape: Sequence[Size], strides: Sequence[Size], axes: list[int], after: int) -> Size:
    return sum((shape[axis] - 1) * strides[axis] for axis in axes[axes.index(after) + 1 :])


def _gathered(flat: Value, shape: Sequence[Size], strides: Sequence[Size]) -> Value:
    offsets = ir.convert(0, "i64")
    for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        offsets = offsets + ir.along(ir.iota(size) * stride, axis, len(shape))
    return ir.take(flat, offsets, 0)


class Form(NamedTuple):
    """How a tensor that is not contiguous crosses."""

    order: Order | None
    """If it is dense. Otherwise the whole stretch of memory crosses, as a vector."""
    strides: tuple[int | None, ...] = ()
    """Of the latter. Those that are None may vary, and cross as sizes."""


def form_of(tensor: Any, varies: bool) -> Form | None:
    if tensor.is_contiguous():
        return None
    if is_dense(tensor):
        return Form(order_of(tensor))
    return Form(None, tuple(None if varies and step > 1 else step for step in tensor.stride()))


def lend(tensor: Any, form: Form | None = None) -> _native.Tensor:
    """Its memory, without a copy."""
    if form is not None and form.order is not None:
        tensor = tensor.detach().permute(form.order)
    elif form is not None:
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        tensor = tensor.detach().as_strided([1 + sum((n - 1) * step for n, step in steps)], [1])
    if tensor.is_neg() or (lent := _native.view(to_dlpack(tensor))) is None:
        # It is unaligned, or has a sign that is yet to be applied.
        return lend(tensor.detach().clone(memory_format=torch.contiguous_format))
    return lent


def to_torch(tensor: _native.Tensor, order: Order) -> Any:
    return torch._C._from_dlpack(tensor.capsule(order))
