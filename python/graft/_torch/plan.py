"""Cutting an FX graph into segments for the engine, and nodes that PyTorch runs between them."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

import torch
from torch.fx import Graph, Node

from graft._torch.table import example
from graft._torch.translate import misfit, objection, op_name

_IDLE = {"aten._assert_tensor_metadata.default"}
"""Tracing has seen to these."""


class Role(Enum):
    GIVEN = auto()
    OURS = auto()
    FOREIGN = auto()
    FREE = auto()
    """A view, or arithmetic on sizes. Each side computes it for itself, so what PyTorch gets has
    the strides and the aliases that it expects."""


@dataclass
class Piece:
    """What one run of the engine computes."""

    nodes: list[Node] = field(default_factory=list)
    inputs: list[Node] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)
    kept: list[Node] = field(default_factory=list)
    """Outputs that only the backward pass reads, so that they may lie in any way and any place."""


def _is_view(node: Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    if schema is None or schema.is_mutable:
        return False
    return schema.name == "aten::_unsafe_view" or bool(getattr(node.target, "is_view", False))


def _is_number(node: Node) -> bool:
    return isinstance(example(node), torch.SymInt | torch.SymFloat | torch.SymBool | int | float)


class Plan:
    """`saved` are the outputs that only the backward pass gets. With `keeps_all`, they are all
    `kept`; otherwise only those that PyTorch has no other use for."""

    def __init__(self, graph: Graph, saved: int = 0, keeps_all: bool = False) -> None:
        self.roles: dict[Node, Role] = {}
        self.refusals: dict[Node, str] = {}
        self._turns: dict[Node, int] = {}
        """PyTorch has the even turns, and the engine the odd."""
        for position, node in enumerate(graph.nodes):
            node.meta["position"] = position
            if node.op != "output" and str(node.target) not in _IDLE:
                self._judge(node)

        self._pieces: dict[int, Piece] = {}
        self._outside: set[Node] = set()
        results = list(graph.output_node().args[0])
        for node, role in self.roles.items():
            if role is Role.FOREIGN:
                self._outside.add(node)
                self._bring_out(node.all_input_nodes)
        self._bring_out(results[: len(results) - saved])
        self.kept: set[Node] = set()
        for node in results[len(results) - saved :]:
            self._save(node, keeps_all)
        for turn in range(max(self._pieces, default=0), 0, -2):
            if turn in self._pieces:
                self._gather(turn, self._pieces[turn])

    def steps(self) -> list[Node | Piece]:
        """In an order in which they can run."""
        ranked: list[tuple[int, int, Node | Piece]] = [
            *((turn, -1, piece) for turn, piece in self._pieces.items()),
            *((self._turns[node], node.meta["position"], node) for node in self._outside),
        ]
        return [step for *_, step in sorted(ranked, key=lambda entry: entry[:2])]

    def _judge(self, node: Node) -> None:
        turn = max((self._turns[each] for each in node.all_input_nodes), default=0)
        if node.op != "call_function":
            role = Role.GIVEN
        elif node.target is operator.getitem:
            whole = self.roles[node.args[0]]
            role = Role.FOREIGN if whole is Role.GIVEN else whole
        elif reason := objection(node):
            role = Role.FOREIGN
            # Arithmetic on numbers, and assertions, are no work.
            is_on_numbers = all(map(_is_number, node.all_input_nodes)) and example(node) is None
            if not (_is_number(node) or is_on_numbers or op_name(node) == "aten._assert_async"):
                self.refusals[node] = reason
        else:
            role = Role.FREE if _is_view(node) or _is_number(node) else Role.OURS
        self.roles[node] = role
        self._turns[node] = {Role.OURS: turn | 1, Role.FOREIGN: turn + turn % 2}.get(role, turn)

    def _piece_of(self, node: Node) -> Piece:
        return self._pieces.setdefault(self._turns[node] | 1, Piece())

    def _bring_out(self, nodes: Iterable[object]) -> None:
        pending = [node for node in nodes if isinstance(node, Node)]
        while pending:
            node = pending.pop()
            if self.roles[node] is Role.OURS and node not in self._piece_of(node).outputs:
                self._piece_of(node).outputs.append(node)
            elif self.roles[node] is Role.FREE and node not in self._outside:
                self._outside.add(node)
                pending += node.all_input_nodes

    def _save(self, node: object, keeps_all: bool) -> None:
        if not isinstance(node, Node) or node in self.kept:
            return
        is_ours = self.roles[node] is Role.OURS and node not in self._piece_of(node).outputs
        value = example(node)
        if isinstance(value, torch.Tensor) and (is_ours or keeps_all) and not misfit(value):
            self.kept.add(node)
            self._piece_of(node).kept.append(node)
        else:
            self._bring_out([node])

    def _gather(self, turn: int, piece: Piece) -> None:
        """Finds the nodes that the outputs need. It may add to the outputs of earlier pieces."""
        seen, pending = set(), [*piece.outputs, *piece.kept]
        while pending:
            node = pending.pop()
            if node in seen:
                continue
            seen.add(node)
            role = self.roles[node]
            if role is Role.FREE or (role is Role.OURS and self._turns[node] == turn):
                piece.nodes.append(node)
                pending += node.all_input_nodes
            else:
                piece.inputs.append(node)
        self._bring_out(piece.inputs)
        for nodes in (piece.nodes, piece.inputs):
            nodes.sort(key=lambda node: node.meta["position"])
