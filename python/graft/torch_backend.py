"""The backend of `torch.compile(model, backend="graft", options={"device": "cpu"})`."""

import weakref
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch.fx import GraphModule

from graft import _native
from graft._errors import error
from graft._options import OptionValue, make_options
from graft._torch.runner import Runner
from graft._torch.segment import COMPILATIONS
from graft._torch.tracing import decompositions, partition

__all__ = ["compile", "explain", "stats"]

_totals = Counter(dict.fromkeys(COMPILATIONS, 0))
_last_run: "weakref.ref[Runner] | None" = None


class _Compiled:
    """It is set up in its first call, where Dynamo does not wrap what is raised."""

    def __init__(self, set_up: Callable[[], Runner]) -> None:
        self._boxed_call = True
        self._set_up = set_up
        self._runner: Runner | None = None

    def __call__(self, arguments: list[Any]) -> list[Any]:
        global _last_run
        if self._runner is None:
            self._runner = self._set_up()
        _last_run = weakref.ref(self._runner)
        # Autograd leaves it to us to let go of what it saved.
        given, arguments[:] = list(arguments), []
        return self._runner.run(given)


def _settings(given: Mapping[str, Any], mode: str | None) -> _native.Options:
    if mode is not None:
        raise error(f"graft has no mode '{mode}'", "leave `mode` out: it belongs to Inductor")
    named = {name: value for name, value in given.items() if name != "config"}
    options = make_options(given.get("config"), named)
    if not _native.option(options, "threads"):
        options.set(b"threads", b"%d" % torch.get_num_threads())
    _native.load_custom_ops(options)
    return options


def compile(
    module: GraphModule,
    examples: Sequence[Any],
    options: Mapping[str, OptionValue] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Any:
    """`options` are the keywords of `graft.Session`. The threads default to PyTorch's."""
    settings = partial(_settings, dict(options or {}), mode)
    user_outputs = 0

    def lazily(graph: GraphModule, **how: Any) -> _Compiled:
        return _Compiled(lambda: Runner(graph, settings(), _totals, **how))

    def cut(joint: GraphModule, inputs: Any, **how: Any) -> Any:
        nonlocal user_outputs
        user_outputs = how["num_fwd_outputs"]
        return partition(joint, inputs, **how)

    def forward(graph: GraphModule, _: Any) -> _Compiled:
        return lazily(graph, saved=len(graph.graph.output_node().args[0]) - user_outputs)

    def inference(graph: GraphModule, _: Any) -> _Compiled:
        facts = TracingContext.get().fw_metadata
        return lazily(
            graph, weights=set(facts.static_input_indices) - set(facts.mutated_inp_runtime_indices)
        )

    return aot_autograd(
        fw_compiler=forward,
        bw_compiler=lambda graph, _: lazily(graph, is_backward=True),
        inference_compiler=inference,
        partition_fn=cut,
        decompositions=decompositions(),
    )(module, examples)


def explain() -> dict[str, Any]:
    """As `Session.explain`, for the graph that ran last: forward, backward or for inference."""
    runner = _last_run() if _last_run else None
    if runner is None:
        raise error("there is nothing to explain yet", "call the compiled model first")
    return runner.explain()


def stats() -> dict[str, int]:
    """`kernels_compiled`, `kernels_cached` and `programs`, over all of this process's graphs."""
    return dict(_totals)
