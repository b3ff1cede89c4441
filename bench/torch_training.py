"""A training step in PyTorch: eager, with Inductor, or with graft's backend.

As a script, it exports a task for the Trainer, to the NAME.onnx that it is given.
"""

import importlib
import json
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torchvision import models as vision

from engines import Outputs
from job import Job, Ready, Running
from latency import take_turn
from recipes import Positional, Recipe
from torch_peers import VERSION, compiler


class Task(NamedTuple):
    network: Any
    inputs: dict[str, Any]
    labels: Any
    optimizer: str
    keywords: dict[str, float]
    """The learning rates are 0: the work is the same, and every step has the same gradients."""

    def scores(self, call: Any, inputs: dict[str, Any]) -> Any:
        result = call(**inputs)
        return getattr(result, "logits", result)


def resnet18(layout: Any) -> Task:
    network = vision.resnet18().to(memory_format=layout)
    images = torch.randn(16, 3, 224, 224).contiguous(memory_format=layout)
    return Task(
        network, {"x": images}, torch.randint(1000, (16,)), "SGD", {"lr": 0, "momentum": 0.9}
    )


def bert(width: int, depth: int, texts: int, _: Any) -> Task:
    """Classifying texts of 128 tokens. Dropout would make the check impossible."""
    config = transformers.BertConfig(
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=depth,
        num_attention_heads=width // 64,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
    )
    network = transformers.BertForSequenceClassification(config).train()
    inputs = {
        "input_ids": torch.randint(config.vocab_size, (texts, 128)),
        "attention_mask": (torch.arange(128) < torch.randint(64, 129, (texts, 1))).long(),
    }
    return Task(network, inputs, torch.randint(2, (texts,)), "AdamW", {"lr": 0})


TASKS: dict[str, Callable[[Any], Task]] = {
    "resnet18": resnet18,
    "small_bert": partial(bert, 512, 4, 8),
    "deep_bert": partial(bert, 256, 12, 32),
}


def seeded(name: str, layout: Any) -> Task:
    torch.manual_seed(1)
    return TASKS[name](layout)


def gradients(network: Any) -> Outputs:
    return [torch.cat([each.grad.flatten() for each in network.parameters()]).numpy()]


def stepper(task: Task, engine: str, job: Job) -> Callable[[], Any]:
    network = task.network
    optimizer = getattr(torch.optim, task.optimizer)(
        network.parameters(), **task.keywords, fused=True
    )
    call = network if engine == "eager" else compiler(engine, job)(network)

    def step() -> Any:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(task.scores(call, task.inputs), task.labels).backward()
        optimizer.step()
        return network

    return step


def prepare(engine: str, job: Job) -> Ready:
    torch.set_num_threads(job.threads)
    make = partial(seeded, job.model.stem)
    if job.spares_memory:
        # These load lazily, and imports are not part of the figure.
        importlib.import_module(transformers.BertForSequenceClassification.__module__)
        importlib.import_module("torch._inductor.compile_fx")
        return Ready(VERSION, lambda: Running(stepper(make(torch.channels_last), engine, job)))
    # Inductor is fastest with channels last, and graft is given the usual layout.
    layouts = [torch.contiguous_format] * (engine != "compile")
    layouts += [torch.channels_last] * (engine != "backend")
    tasks = list(map(make, layouts))

    def open_model() -> Running:
        steps = [stepper(task, engine, job) for task in tasks]
        return Running(min(steps, key=take_turn) if len(steps) > 1 else steps[0], gradients)

    return Ready(VERSION, open_model)


def export(model: Path) -> None:
    task = seeded(model.stem, torch.contiguous_format)
    recipe = Recipe(task.network, task.inputs, lambda x: {"scores": task.scores(task.network, x)})
    model.parent.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    torch.onnx.export(
        module := Positional(recipe),
        tuple(task.inputs.values()),
        str(model),
        input_names=list(task.inputs),
        opset_version=20,
        dynamo=False,
        training=torch.onnx.TrainingMode.TRAINING,
        do_constant_folding=False,
    )
    np.savez(model.with_suffix(".in.npz"), labels=task.labels, **task.inputs)
    names = [name for name, _ in module.named_parameters()]
    facts = {"optimizer": task.optimizer, "keywords": task.keywords, "parameters": names}
    model.with_suffix(".json").write_text(json.dumps(facts))


if __name__ == "__main__":
    export(Path(sys.argv[1]))
