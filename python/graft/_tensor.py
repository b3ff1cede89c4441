"""`Tensor`: an array that may lie in a device's memory."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from graft import _native

TYPE_NAMES = {
    "bool": "bool",
    "bf16": "bfloat16",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


_HOST = (1, 0)


class Tensor:
    """What `Session.run_on_device` and `to_device` give. Other libraries take it by DLPack."""

    def __init__(self, native: _native.Tensor) -> None:
        self._native = native

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._native.shape())

    @property
    def dtype(self) -> str:
        """As NumPy names it."""
        return TYPE_NAMES[self._native.dtype()]

    @property
    def device(self) -> str:
        return self._native.device()

    def numpy(self) -> NDArray[Any]:
        """Waits for the elements, and copies them to the host if they are not there."""
        return self._native.numpy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, *, stream: object = None, **wishes: Any) -> Any:
        if wishes.get("dl_device") == _HOST and wishes.get("copy") is not False:
            return self.numpy().__dlpack__(**wishes)
        # The elements are ready by the time that this returns, on any stream.
        return self._native.dlpack().__dlpack__(**wishes)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, index = self._native.dlpack().__dlpack_device__()
        return kind, index

    def __repr__(self) -> str:
        return f"graft.Tensor({self.dtype}{list(self.shape)} on {self.device})"
