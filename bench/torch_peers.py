"""PyTorch, eager and compiled, on the network that a model was exported from."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.fx.experimental.optimization import fuse

from engines import Outputs
from job import Job, Ready, Running
from latency import take_turn
from recipes import Positional, Recipe, build

VERSION = str(torch.__version__)  # It is of a class that only a Python with PyTorch can unpickle.


def rebuild(job: Job) -> tuple[Recipe, list[Any]]:
    # The threads are set afterwards, so that batch norm's statistics round as in the export.
    recipe = build(job.model.stem)
    torch.set_num_threads(job.threads)
    return recipe, list(recipe.inputs.values())


def has(network: Any, layer: type) -> bool:
    return any(isinstance(module, layer) for module in network.modules())


def channels_last(network: Any, inputs: list[Any]) -> list[Any]:
    network.to(memory_format=torch.channels_last)
    return [x.contiguous(memory_format=torch.channels_last) for x in inputs]


def inferring(network: Any, inputs: list[Any]) -> Callable[[], Any]:
    return partial(torch.inference_mode()(network), *inputs)


def to_arrays(result: Any) -> Outputs:
    return [x.numpy() for x in (result if isinstance(result, tuple) else [result])]


def prepare_eager(job: Job) -> Ready:
    recipe, inputs = rebuild(job)

    def open_model() -> Running:
        if not has(recipe.network, torch.nn.Conv2d):
            return Running(inferring(Positional(recipe).eval(), inputs), to_arrays)
        plain = recipe.network
        if has(plain, torch.nn.BatchNorm2d):
            plain = fuse(plain)  # The exporter, too, folds batch norm into the convolutions.
        turned = copy.deepcopy(plain)
        layouts = [inferring(plain, inputs), inferring(turned, channels_last(turned, inputs))]
        return Running(min(layouts, key=take_turn), to_arrays)

    return Ready(VERSION, open_model)


def compiler(engine: str, job: Job) -> Callable[[Any], Any]:
    """Inductor for "compile", and graft for "backend"."""
    if engine == "backend":
        return partial(torch.compile, dynamic=False, backend="graft", options=job.options)
    from torch._inductor import config as inductor

    inductor.freezing = not job.trains
    return partial(torch.compile, dynamic=False)


def prepare(engine: str, job: Job) -> Ready:
    recipe, inputs = rebuild(job)
    if engine == "compile":
        if has(recipe.network, torch.nn.Conv2d):
            inputs = channels_last(recipe.network, inputs)
        # That fused op would hide its products from Inductor, which packs their weights.
        torch.backends.mha.set_fastpath_enabled(False)

    def open_model() -> Running:
        fast = compiler(engine, job)(Positional(recipe).eval())
        return Running(inferring(fast, inputs), to_arrays)

    return Ready(VERSION, open_model)
