"""Arguments and results that are nested in dicts, lists and tuples."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from graft import _native
from graft._eager.tensor import Tensor, operand
from graft._errors import error

_DEEPEST = 64


class Shape(NamedTuple):
    """A tree without its leaves. A `kind` of None is a leaf, and one without `parts` a constant."""

    kind: type | None
    keys: Hashable = None
    parts: "tuple[Shape, ...] | None" = None

    def build(self, leaves: Iterable[Any]) -> Any:
        source = iter(leaves)
        if self.kind is None:
            return next(source)
        if self.parts is None:
            return self.keys
        parts = [part.build(source) for part in self.parts]
        if isinstance(self.keys, tuple):
            return dict(zip(self.keys, parts, strict=True))
        return self.kind(*parts) if hasattr(self.kind, "_fields") else self.kind(parts)

    def paths(self, name: str) -> Iterator[str]:
        """Of the leaves."""
        if self.kind is None:
            yield name
        for i, part in enumerate(self.parts or ()):
            yield from part.paths(f"{name}.{self.keys[i] if isinstance(self.keys, tuple) else i}")


def is_data(value: object) -> bool:
    return isinstance(value, Tensor | np.ndarray | np.generic | float)


def is_result(value: object) -> bool:
    return is_data(value) or isinstance(value, int | _native.Expression)


def flatten(tree: Any, is_leaf: Callable[[Any], bool] = is_result) -> tuple[list[Any], Shape]:
    leaves = []

    def visit(node: Any, depth: int) -> Shape:
        if depth > _DEEPEST:
            raise error(f"the containers are nested over {_DEEPEST} deep", "check for a cycle")
        if isinstance(node, dict):
            return Shape(dict, tuple(node), tuple(visit(x, depth + 1) for x in node.values()))
        if isinstance(node, list | tuple):
            return Shape(type(node), None, tuple(visit(x, depth + 1) for x in node))
        if not is_leaf(node):
            return Shape(type(node), node)
        leaves.append(node)
        return Shape(None)

    return leaves, visit(tree, 0)


def tensors(tree: Any, like: Any = None) -> tuple[list[Tensor], Shape]:
    """With `like`, dicts are put in the order of its keys."""
    leaves, shape = flatten(_ordered(tree, like))
    return [operand(x) for x in leaves], shape


def _ordered(tree: Any, like: Any) -> Any:
    if isinstance(tree, dict) and isinstance(like, dict) and tree.keys() == like.keys():
        return {key: _ordered(tree[key], like[key]) for key in like}
    if type(tree) in (list, tuple) and type(like) in (list, tuple) and len(tree) == len(like):
        return type(like)(map(_ordered, tree, like))
    return tree
