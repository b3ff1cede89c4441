"""Element types: their names, and what two of them make together."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from graft._errors import error
from graft._ir import Value, convert, is_float

TYPE_NAMES = {
    "bool": "bool",
    "bf16": "bfloat16",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
"""NumPy's name for each of the engine's."""

HALVES = ("f16", "bf16")

_SHORT = {name: short for short, name in TYPE_NAMES.items()}

RANGES = {
    short: range(np.iinfo(name).min, np.iinfo(name).max + 1)
    for short, name in TYPE_NAMES.items()
    if short[0] in "iu"
}


def short_name(dtype: Any) -> str:
    try:
        return _SHORT[dtype if isinstance(dtype, str) and dtype in _SHORT else np.dtype(dtype).name]
    except (KeyError, TypeError):
        raise error(f"there is no element type {dtype!r}", f"one of {', '.join(_SHORT)}") from None


def _kind(dtype: str) -> int:
    return 2 if is_float(dtype) else dtype != "bool"


def _wider(a: str, b: str) -> str:
    if a == b or "bf16" not in (a, b):
        return a if a == b else _SHORT[np.promote_types(TYPE_NAMES[a], TYPE_NAMES[b]).name]
    return "f64" if "f64" in (a, b) else "f32"


def promoted(values: Sequence[Value]) -> list[Value]:
    """As in PyTorch, only the highest kind counts, and of that the tensors with axes, if any."""
    best = max((_kind(x.dtype), x.rank > 0) for x in values)
    dtype = reduce(_wider, [x.dtype for x in values if (_kind(x.dtype), x.rank > 0) == best])
    return [convert(x, dtype) for x in values]


def floated(x: Value) -> Value:
    return x if is_float(x.dtype) else convert(x, "f32")


def number_type(number: object, beside: str) -> str:
    """A Python number takes the type of a tensor beside it, unless that is of a lower kind."""
    if isinstance(number, float):
        return beside if is_float(beside) else "f32"
    if isinstance(number, bool) or is_float(beside):
        return beside
    dtype = "i64" if beside == "bool" else beside
    if isinstance(number, int) and number not in RANGES[dtype]:
        raise error(f"{number} does not fit in {TYPE_NAMES[dtype]}", "astype, for a wider type")
    return dtype
