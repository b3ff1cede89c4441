"""What the forward pass leaves in a device's memory. Autograd holds a ticket in its place."""

import weakref
from typing import Any

import torch

from graft import _native
from graft._torch.strides import Order, to_torch


class OnDevice(bytearray):
    """The memory behind a ticket, which thus lives as long as autograd needs it."""

    tensor: _native.Tensor
    order: Order

    def download(self) -> Any:
        return to_torch(self.tensor, self.order)


_issued: weakref.WeakValueDictionary[int, OnDevice] = weakref.WeakValueDictionary()


def issue(tensor: _native.Tensor, order: Order) -> Any:
    # A hook, such as that of activation checkpointing, may look at the elements.
    if torch._C._autograd._top_saved_tensors_default_hooks(False) is not None:
        return to_torch(tensor, order)
    held = OnDevice(1)
    held.tensor, held.order = tensor, order
    ticket = torch.frombuffer(held, dtype=torch.uint8)
    _issued[ticket.data_ptr()] = held
    return ticket


def redeem(argument: Any) -> Any:
    """What a ticket stands for, and any other argument as it is."""
    is_tensor = isinstance(argument, torch.Tensor) and argument.layout == torch.strided
    return _issued.get(argument.data_ptr(), argument) if is_tensor else argument
