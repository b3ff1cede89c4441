"""Running one piece of a graph on the engine."""

import weakref
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.fx import Node

from graft import _ir as ir
from graft import _native
from graft._torch import saved
from graft._torch.crossing import Crossing, Port, arrive, describe, send, view
from graft._torch.plan import Piece
from graft._torch.strides import Form, Order, lend, order_of, to_torch
from graft._torch.table import example
from graft._torch.translate import op_name, translate
from graft._torch.weights import Frozen

COMPILATIONS = ("kernels_compiled", "kernels_cached", "programs")

MOST_CHANGES = 3
"""Weights that changed before so many calls in a row are not worth packing: they become inputs."""


def _is_random(node: Node) -> bool:
    tags = getattr(node.target, "tags", ())
    return torch.Tag.nondeterministic_seeded in tags and "attention" not in op_name(node)


def _orders_to_keep(piece: Piece) -> list[Order]:
    """Convolutions, and all that follows them, are fastest with their channels last."""
    images = set()
    for node in piece.nodes:
        if op_name(node) == "aten.convolution" or any(
            each in images and _rank(each) == _rank(node) for each in node.all_input_nodes
        ):
            images.add(node)
    return [
        (0, *range(2, example(node).ndim), 1) if node in images else order_of(example(node))
        for node in piece.kept
    ]


def _rank(node: Node) -> int | None:
    """Of its first result, if that is a tensor."""
    value = example(node)
    return getattr(value[0] if isinstance(value, list | tuple) and value else value, "ndim", None)


def _build(
    piece: Piece,
    crossings: Sequence[Crossing],
    constants: dict[Node, tuple[_native.Tensor, Form | None, list[int]]],
    orders: Sequence[Order],
    arguments: list[ir.Value],
) -> list[ir.Value]:
    given: Iterator[ir.Value] = iter(arguments)
    values = {crossing.node: arrive(crossing, given) for crossing in crossings}
    key = next(given, None)
    for node, (tensor, form, shape) in constants.items():
        values[node] = view(ir.native.weight(tensor), form, shape)
    for node in piece.nodes:
        values[node] = translate(node, values.__getitem__, lambda: ir.convert(key, "u64"))
    results = zip([*piece.outputs, *piece.kept], orders, strict=True)
    return [ir.transpose(values[node], order) for node, order in results]


@dataclass
class Version:
    """A segment, for one set of weights."""

    frozen: Frozen
    changes: int = 0
    functions: dict[tuple[Any, ...], _native.Function] = field(default_factory=dict)
    """By the forms of the inputs."""


class Segment:
    def __init__(
        self,
        piece: Piece,
        weights: Collection[Node],
        options: _native.Options,
        totals: Counter[str],
    ) -> None:
        self._totals = totals
        self.piece = piece
        self.last: _native.Function | None = None
        self._options = options
        self._is_random = any(map(_is_random, piece.nodes))
        self._orders = [order_of(example(node)) for node in piece.outputs] + _orders_to_keep(piece)
        self._versions: dict[int, Version] = {}
        """Dynamo gives one graph to all modules of a class. This is by their first weight."""
        self._divide(weights)

    def _divide(self, weights: Collection[Node]) -> None:
        self._versions.clear()
        self._weights = [node for node in self.piece.inputs if node in weights]
        self._crossings = [Crossing(node) for node in self.piece.inputs if node not in weights]

    def _version(self, values: dict[Node, Any]) -> Version:
        weights = [values[node] for node in self._weights]
        owner = id(weights[0]) if weights else 0
        old = self._versions.get(owner)
        if old is not None and old.frozen.is_current(weights):
            old.changes = 0
            return old
        if old is not None and old.changes + 1 >= MOST_CHANGES:
            self._divide(())
            return self._version(values)
        if old is None and weights:
            weakref.finalize(weights[0], _forget, weakref.ref(self), owner)
        self._versions[owner] = Version(Frozen(weights), old.changes + 1 if old else 0)
        return self._versions[owner]

    def _compile(self, frozen: Frozen, forms: Sequence[Any]) -> _native.Function:
        pairs = zip(self._crossings, forms, strict=True)
        crossings = [crossing._replace(form=form) for crossing, form in pairs]
        ports: list[Port] = [port for crossing in crossings for port in describe(crossing)]
        if self._is_random:
            ports.append(("the random key", "i64", []))
        constants = dict(zip(self._weights, frozen.parts, strict=True))
        build = partial(_build, self.piece, crossings, constants, self._orders)
        names = [node.name for node in (*self.piece.outputs, *self.piece.kept)]
        return _native.Function("the PyTorch graph", ports, names, build, self._options)

    def run(self, values: dict[Node, Any], kept: dict[Node, Any]) -> None:
        """Adds the outputs to `values`, and what is only saved to `kept`."""
        version = self._version(values)
        tensors: list[_native.Tensor] = []
        forms = tuple([send(each, values[each.node], tensors) for each in self._crossings])
        if self._is_random:
            tensors.append(lend(torch.randint(2**62, (), device="cpu")))
        function = version.functions.get(forms)
        if function is None:
            function = version.functions[forms] = self._compile(version.frozen, forms)
        self.last = function

        stays = bool(self.piece.kept) and function.has_own_memory()
        if stays:
            # The backward pass reads many of these again.
            tensors = [function.to_device(tensor) for tensor in tensors]
        before = function.stats()
        results = zip(function.run(tensors, stays), self._orders, strict=True)
        if (after := function.stats())["programs"] != before["programs"]:
            self._totals.update({name: after[name] - before[name] for name in COMPILATIONS})
        for node in self.piece.outputs:
            values[node] = to_torch(*next(results))
        for node in self.piece.kept:
            kept[node] = (saved.issue if stays else to_torch)(*next(results))


def _forget(segment: "weakref.ref[Segment]", owner: int) -> None:
    if (alive := segment()) is not None:
        alive._versions.pop(owner, None)
        alive.last = None
