"""Working out what an index or a new shape means, as NumPy does."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graft import _native
from graft._eager.dispatch import Handle
from graft._errors import error, wrong_type
from graft._ir import Size, count


def as_size(what: str, value: Any) -> Size:
    if isinstance(value, _native.Expression):
        return value
    try:
        return operator.index(value)
    except TypeError:
        raise wrong_type(what, value, "an integer") from None


def as_shape(shape: Any) -> list[Size]:
    return [as_size("a size", x) for x in (shape if isinstance(shape, Sequence) else [shape])]


def resolved(shape: list[Size], old: Sequence[Size]) -> list[Size]:
    """With the size that -1 stands for."""
    is_open = [isinstance(size, int) and size == -1 for size in shape]
    known = count(size for size, skip in zip(shape, is_open, strict=True) if not skip)
    if sum(is_open) > 1 or (any(is_open) and (known == 0 or count(old) % known != 0)):
        raise error(
            f"cannot reshape {list(old)} to {shape}", "as many elements, and one -1 at most"
        )
    return [
        count(old) // known if fill else size for size, fill in zip(shape, is_open, strict=True)
    ]


def _bounds(part: slice, size: Size) -> tuple[Size, Size, int]:
    step = 1 if part.step is None else int(as_size("a step", part.step))
    if step == 0:
        raise error("a slice cannot have the step 0", "leave the step out")
    first, end = (0, size) if step > 0 else (size - 1, -1)

    def clamped(given: object, default: Size) -> Size:
        if given is None:
            return default
        at = as_size("the end of a slice", given)
        low, high = (first, end) if step > 0 else (end, first)
        return max(at + size, low) if at < 0 else min(at, high)

    start = clamped(part.start, first)
    length = -((start - clamped(part.stop, end)) // step)
    return (start, length, step) if length > 0 else (0, 0, 1)


@dataclass
class Plan:
    """The tensor is cut, then reshaped, and then picked from."""

    steps: list[int] = field(default_factory=list)
    bounds: list[Size] = field(default_factory=list)
    shape: list[Size] = field(default_factory=list)
    arrays: dict[int, Any] = field(default_factory=dict)
    """By the axis that they pick along."""
    position: int = 0
    """Where their axes go."""

    def cut(self, start: Size, length: Size, step: int) -> None:
        self.steps.append(step)
        self.bounds += [start, length] * (step != 0)


def _parts(index: object, shape: Sequence[Size], lift: Callable[[Any], Any]) -> list[Any]:
    """Arrays become tensors, and a mask becomes one for each of its axes."""
    parts: list[Any] = []
    masks = []
    for part in index if isinstance(index, tuple) else (index,):
        if isinstance(part, bool | np.bool_):
            raise wrong_type("an index", part, "an integer, a slice or an array")
        if not isinstance(part, Handle | np.ndarray | list | tuple | range):
            parts.append(part)
            continue
        array: Any = part if isinstance(part, Handle) else np.asarray(part)
        if isinstance(part, Sequence) and not part:
            array = array.astype(np.int64)
        if "float" in str(array.dtype):
            raise error("an index cannot hold floats", "astype('int64')")
        if array.dtype == "bool":
            masks.append((len(parts), array.shape))
            parts += map(lift, np.nonzero(np.asarray(array)))
        else:
            parts.append(lift(array))

    ellipses = [i for i, part in enumerate(parts) if part is ...]
    spare = len(shape) - sum(part is not None and part is not ... for part in parts)
    if spare < 0 or len(ellipses) > 1:
        raise error(
            f"the index has too many parts for the shape {list(shape)}", "one for each axis"
        )
    for at, sizes in masks:
        axis = sum(spare if part is ... else part is not None for part in parts[:at])
        if tuple(shape[axis : axis + len(sizes)]) != sizes:
            raise error(f"a mask of {list(sizes)} does not fit {list(shape)}", "one of those sizes")
    at = ellipses[0] if ellipses else len(parts)
    # The ellipsis stays, as it keeps arrays apart even where it stands for no axis.
    return [*parts[:at], ..., *[slice(None)] * spare, *parts[at + 1 :]]


def plan(index: object, shape: Sequence[Size], lift: Callable[[Any], Any]) -> Plan:
    result = Plan()
    pickers = []  # Beside an array, an integer counts as one.
    for i, part in enumerate(_parts(index, shape, lift)):
        if part is None or part is ...:
            result.shape += [1] * (part is None)
            continue
        size = shape[len(result.steps)]
        if isinstance(part, slice) and part != slice(None):
            start, length, step = _bounds(part, size)
            result.cut(start, length, step)
            result.shape.append(length)
            continue
        if not isinstance(part, slice):
            pickers.append((i, len(result.shape)))
        if isinstance(part, slice | Handle):
            result.cut(0, size, 0)
            result.arrays |= {len(result.shape): part} if isinstance(part, Handle) else {}
            result.shape.append(size)
            continue
        at = as_size("an index", part)
        if not -size <= at < size:
            raise error(f"the index {at} is out of range for an axis of {size}", "check the shape")
        result.cut(at + size if at < 0 else at, 1, 1)
    if pickers and pickers[-1][0] - pickers[0][0] == len(pickers) - 1:
        result.position = pickers[0][1]
    return result
