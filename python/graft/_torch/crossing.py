"""How the value of a node outside a segment becomes the engine's inputs.

A size crosses as the length of an empty tensor, which makes it one of the engine's symbols.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from graft import _ir as ir
from graft import _native
from graft._torch.saved import OnDevice
from graft._torch.strides import Form, form_of, inverse, lend, restride
from graft._torch.table import DTYPES, example

Port = tuple[str, str, list[int | str]]
"""A name, a type, and for each axis its size or the name of one that varies."""


_RADIX = 2**40


class Whole(NamedTuple):
    """How an integer crosses. No tensor is as long as a timestamp, so that takes two digits."""

    sign: int
    is_large: bool


class Crossing(NamedTuple):
    node: Node
    form: Any = None
    """A tensor's `Form`; an integer's `Whole`; or any other number's type."""


def _axis(size: Any) -> int | str:
    return int(size) if isinstance(size, int) or size.node.expr.is_number else str(size)


def _varies(tensor: Any) -> bool:
    return any(isinstance(size, torch.SymInt) for size in (*tensor.shape, *tensor.stride()))


def send(crossing: Crossing, value: Any, tensors: list[_native.Tensor]) -> Any:
    """Adds its tensors, and gives its form."""
    if isinstance(value, torch.Tensor):
        if value.is_contiguous():
            tensors.append(lend(value))
            return None
        form = form_of(value, _varies(example(crossing.node)))
        tensors.append(lend(value, form))
        if form is not None and form.order is None:
            tensors += map(_native.carrier, (*value.shape, *value.stride()))
        return form
    if isinstance(value, OnDevice):
        tensors.append(value.tensor)
        return Form(value.order)
    if type(value) is int:
        high, low = divmod(abs(value), _RADIX)
        tensors += map(_native.carrier, (low, high) if high else (low,))
        return Whole(-1 if value < 0 else 1, high > 0)
    dtype = torch.bool if isinstance(value, bool) else _real_type(crossing.node)
    tensors.append(lend(torch.tensor(value, dtype=dtype, device="cpu")))
    return DTYPES[dtype]


def _real_type(number: Node) -> Any:
    """Few devices have f64."""
    near = [example(each) for user in number.users for each in (user, *user.all_input_nodes)]
    is_needed = any(getattr(each, "dtype", None) == torch.float64 for each in near)
    return torch.float64 if is_needed else torch.float32


def describe(crossing: Crossing) -> list[Port]:
    node, form = crossing
    value = example(node)
    if isinstance(form, Whole) and form.is_large:
        return [(f"{node.name}.{digit}", "u8", ["", 0]) for digit in ("low", "high")]
    if isinstance(form, Whole):
        return [(node.name, "u8", [f"-({value})" if form.sign < 0 else _axis(value), 0])]
    if isinstance(form, str):
        return [(node.name, form, [])]
    shape, dtype = [_axis(size) for size in value.shape], DTYPES[value.dtype]
    if form is None or form.order is not None:
        return [(node.name, dtype, [shape[axis] for axis in form.order] if form else shape)]
    sizes = [*shape, *("" if step is None else step for step in form.strides)]
    carriers: list[Port] = [(f"{node.name}.{i}", "u8", [size, 0]) for i, size in enumerate(sizes)]
    return [(node.name, dtype, [""]), *carriers]


def arrive(crossing: Crossing, given: Iterator[ir.Value]) -> Any:
    """Takes its inputs, and gives the node's value."""
    first, form = next(given), crossing.form
    if isinstance(form, Whole):
        return form.sign * (
            first.shape[0] + (next(given).shape[0] * _RADIX if form.is_large else 0)
        )
    if not isinstance(form, Form) or form.order is not None:
        return first if isinstance(form, str) else view(first, form, [])
    rank = len(form.strides)
    sizes = [next(given).shape[0] for _ in range(2 * rank)]
    shape, strides = sizes[:rank], sizes[rank:]
    length = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return restride(ir.reshape(first, [length]), shape, strides)


def view(lent: ir.Value, form: Form | None, shape: Sequence[int]) -> ir.Value:
    """The tensor that was lent in this form, which has no strides that vary."""
    if form is None:
        return lent
    if form.order is not None:
        return ir.transpose(lent, inverse(form.order))
    return restride(lent, shape, form.strides)
