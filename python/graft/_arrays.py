"""Turning a caller's arrays into tensors, with a copy only if the engine cannot read them as is."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from graft import _native
from graft._eager.dispatch import Handle
from graft._errors import error, wrong_type


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


Array = NDArray[Any] | np.generic | SupportsDLPack
Borrow = Callable[[object], _native.Tensor | None]


def to_tensor(borrow: Borrow, name: str, value: object) -> _native.Tensor:
    if isinstance(value, Handle):
        return value._elements()
    return borrow(value) or _repack(borrow, name, _to_numpy(name, value))


def input_name(name: object) -> str:
    if not isinstance(name, str):
        raise wrong_type("an input's name", name, "a string")
    if not name.isascii() and name.encode(errors="replace").decode() != name:
        raise error(f"the input name {name!r} is not valid Unicode", "a name from get_inputs()")
    return name


def as_parts(value: Array) -> Array:
    """Complex64 numbers as the engine has them: with their two parts on a last axis."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.name == "complex64":
        return np.asarray(value, np.complex64, order="C")[..., None].view(np.float32)
    return value


def as_complex(parts: NDArray[Any]) -> NDArray[Any]:
    return parts.view(np.complex64)[..., 0]


def writable_view(value: Any) -> NDArray[Any] | None:
    """The caller's own elements, unless they are read-only, in a mapped file or on a device."""
    if isinstance(value, Handle | np.generic):
        return None  # The engine sees to the one, and the other cannot change.
    try:
        array = value if isinstance(value, np.ndarray) else np.from_dlpack(value)
    except Exception:  # Each producer has exceptions of its own.
        return None
    owner: Any = array
    while isinstance(owner, np.ndarray) and not isinstance(owner, np.memmap):
        owner = owner.base
    is_mapped = isinstance(owner, np.memmap) and owner.filename is not None
    return array if array.flags.writeable and not is_mapped else None


def _to_numpy(name: str, value: Any) -> NDArray[Any]:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        raise wrong_type(f"the input '{name}'", value, "numpy.asarray(value, dtype=...)")
    try:
        return np.from_dlpack(value)
    except Exception as refusal:  # Each producer has exceptions of its own.
        raise error(
            f"cannot read the input '{name}' through DLPack: {refusal}",
            "a contiguous tensor, detached from any gradient",
        ) from refusal


def _repack(borrow: Borrow, name: str, array: NDArray[Any]) -> _native.Tensor:
    # ml_dtypes adds bfloat16 to NumPy, but neither DLPack nor buffers carry it out.
    if array.dtype.name == "bfloat16":
        return _repack(borrow, name, array.view(np.uint16)).as_bfloat16()
    if array.dtype.kind in "biuf":
        dense = np.require(array, array.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])
        if tensor := borrow(dense):
            return tensor
    raise error(
        f"the input '{name}' holds {array.dtype}, which graft has no element type for",
        "booleans, integers or floats, as in array.astype(numpy.float32)",
    )
