"""Importing this fills the table of translators."""

from graft._torch.ops import (
    attention,
    creation,
    indexing,
    linear,
    norm,
    pointwise,
    pool,
    reduction,
    shape,
)

__all__ = [
    "attention",
    "creation",
    "indexing",
    "linear",
    "norm",
    "pointwise",
    "pool",
    "reduction",
    "shape",
]
