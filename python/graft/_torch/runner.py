"""Running an FX graph of ATen ops: the engine's segments, and PyTorch's nodes between them."""

import json
import operator
from collections import Counter
from collections.abc import Collection
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from graft import _native
from graft._errors import error
from graft._torch.plan import Piece, Plan
from graft._torch.saved import OnDevice, redeem
from graft._torch.segment import Segment
from graft._torch.strides import inverse, is_dense, order_of
from graft._torch.table import example
from graft._torch.translate import misfit, node_name, op_name

COUNTS = ("transfers", "conversions", "casts")


def _as_traced(tensor: Any, node: Node) -> Any:
    """A saved tensor, in the layout that PyTorch's views of it rely on."""
    if isinstance(tensor, OnDevice):
        tensor = tensor.download()
    if not isinstance(tensor, torch.Tensor) or misfit(tensor) or not is_dense(example(node)):
        return tensor
    order = order_of(example(node))
    return tensor.permute(order).contiguous().permute(inverse(order))


def _has_fixed_shape(tensor: Any) -> bool:
    return isinstance(tensor, torch.Tensor) and all(isinstance(n, int) for n in tensor.shape)


class Runner:
    """`weights` are the positions of the arguments that seldom change. The last `saved` outputs are
    for the backward pass, which `is_backward` marks. What is compiled is counted in `totals`."""

    def __init__(
        self,
        module: GraphModule,
        options: _native.Options,
        totals: Counter[str],
        *,
        weights: Collection[int] = (),
        saved: int = 0,
        is_backward: bool = False,
    ) -> None:
        graph = module.graph
        self.engine = _native.Function("the PyTorch graph", [], [], list, options)
        """It computes nothing, and keeps the device open."""
        plan = Plan(graph, saved, keeps_all=self.engine.has_own_memory())
        self.fallbacks = [
            {"node": node_name(node), "op": op_name(node), "device": "pytorch", "reason": reason}
            for node, reason in plan.refusals.items()
        ]
        self._report_fallbacks(_native.option(options, "fallback"))

        self._arguments = list(graph.find_nodes(op="placeholder"))
        self._attributes = {
            node: operator.attrgetter(node.target)(module)
            for node in graph.find_nodes(op="get_attr")
        }
        constants = {self._arguments[position] for position in weights} | set(self._attributes)
        constants = {node for node in constants if _has_fixed_shape(example(node))}
        self._steps = [
            Segment(step, constants, options, totals) if isinstance(step, Piece) else step
            for step in plan.steps()
        ]
        results = list(graph.output_node().args[0])
        self._results = [
            (node, position >= len(results) - saved and node in plan.kept)
            for position, node in enumerate(results)
        ]
        self._is_backward = is_backward

    def _report_fallbacks(self, policy: str) -> None:
        if not self.fallbacks or policy == "allow":
            return
        first = self.fallbacks[0]
        summary = (
            f"graft cannot compute {len(self.fallbacks)} of the model's nodes; "
            f"the first is {first['op']} '{first['node']}' ({first['reason']})"
        )
        if policy == "error":
            raise error(summary, "set fallback=warn to run them in PyTorch")
        _native.warn(f"{summary}; they run in PyTorch instead")

    def run(self, arguments: list[Any]) -> list[Any]:
        if self._is_backward and self.engine.has_own_memory():
            arguments = list(map(redeem, arguments))
        values = dict(zip(self._arguments, arguments, strict=True)) | self._attributes
        kept: dict[Node, Any] = {}

        def for_pytorch(node: Node) -> Any:
            is_saved = self._is_backward and node.op == "placeholder"
            return _as_traced(values[node], node) if is_saved else values[node]

        # The graph spells out what autocast did while it was traced.
        with torch._C._DisableAutocast(), torch.no_grad():
            for step in self._steps:
                if isinstance(step, Segment):
                    step.run(values, kept)
                else:
                    args, kwargs = map_arg((step.args, step.kwargs), for_pytorch)
                    values[step] = step.target(*args, **kwargs)
        return [kept[x] if is_kept else map_arg(x, for_pytorch) for x, is_kept in self._results]

    def functions(self) -> list[_native.Function]:
        """Those that ran last."""
        return [step.last for step in self._steps if isinstance(step, Segment) and step.last]

    def explain(self) -> dict[str, Any]:
        """The segments' reports as one, with each segment as a stage."""
        whole: dict[str, Any] = json.loads(self.engine.explain())
        for stage, function in enumerate(self.functions()):
            part = json.loads(function.explain())
            first = len(whole["steps"])
            for step in part["steps"]:
                step.update(stage=stage, reads=[first + each for each in step["reads"]])
            for name, field in (("copies", "before_step"), ("changes", "step")):
                for entry in part[name]:
                    entry[field] += first
            for name, value in part.items():
                if isinstance(value, list) or name in COUNTS:
                    whole[name] += value
            whole["peak_bytes"] = max(whole["peak_bytes"], part["peak_bytes"])
        whole["fallbacks"] += self.fallbacks
        return whole
