"""Parameters as constants, which the engine folds, packs and uploads once."""

from collections.abc import Sequence
from typing import Any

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

    def _mark(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        # A write through `.data` or NumPy counts no version, so the elements are sampled too.
        return (
            [tensor.data_ptr() for tensor in tensors],
            [tensor._version for tensor in tensors if not tensor.is_inference()],
            _native.sample_hash(self._lent),
        )

    def is_current(self, tensors: Sequence[Any]) -> bool:
        return self._mark(tensors) == self._marks
