"""Parameters as constants, which the engine folds, packs and uploads once."""

import weakref
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from graft import _native
from graft._torch.strides import form_of, lend


class Frozen:
    """Some tensors, as they are now."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        forms = [form_of(tensor, varies=False) for tensor in tensors]
        self.parts = [
            (lend(tensor.detach(), form), form, list(tensor.shape))
            for tensor, form in zip(tensors, forms, strict=True)
        ]
        self._lent = [lent for lent, *_ in self.parts]
        self._marks = self._mark(tensors)
        self.addresses = set(self._marks[0])
        self.is_stale = False
        if tensors:
            _watched().add(self)

    def _mark(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        # A write through `.data` or NumPy counts no version, so the elements are sampled too.
        return (
            [tensor.data_ptr() for tensor in tensors],
            [tensor._version for tensor in tensors if not tensor.is_inference()],
            _native.sample_hash(self._lent),
        )

    def is_current(self, tensors: Sequence[Any]) -> bool:
        return not self.is_stale and self._mark(tensors) == self._marks


@cache
def _watched() -> "weakref.WeakSet[Frozen]":
    """A fused optimiser counts no version either, and may change only a few rows."""
    watched = weakref.WeakSet[Frozen]()

    def after_step(optimizer: Any, *_: object) -> None:
        groups = optimizer.param_groups if watched else []
        stepped = {p.data_ptr() for group in groups for p in group["params"] if p.grad is not None}
        for frozen in list(watched):
            frozen.is_stale |= not stepped.isdisjoint(frozen.addresses)

    register_optimizer_step_post_hook(torch.compiler.disable(after_step))
    return watched
