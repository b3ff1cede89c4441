"""A training step in PyTorch: eager, with Inductor, or with graft."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torchvision import models as vision

from engines import Outputs
from job import Job, Ready, Running
from latency import take_turn
from torch_peers import VERSION, compiler

Task = tuple[Any, Callable[[Any], Any], Any]
"""A network, what gives the loss of a batch on it, and its optimiser."""

# The learning rates are 0: the work is the same, and every step has the same gradients to check.


def resnet18(layout: Any) -> Task:
    network = vision.resnet18().to(memory_format=layout)
    images = torch.randn(16, 3, 224, 224).contiguous(memory_format=layout)
    labels = torch.randint(1000, (16,))
    optimizer = torch.optim.SGD(network.parameters(), lr=0, momentum=0.9, fused=True)
    return network, lambda call: torch.nn.functional.cross_entropy(call(images), labels), optimizer


def small_bert(_: Any) -> Task:
    """BERT-Small, classifying 8 texts of 128 tokens. Dropout would make the check impossible."""
    config = transformers.BertConfig(
        hidden_size=512,
        intermediate_size=2048,
        num_hidden_layers=4,
        num_attention_heads=8,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
    )
    network = transformers.BertForSequenceClassification(config).train()
    batch = {
        "input_ids": torch.randint(config.vocab_size, (8, 128)),
        "attention_mask": (torch.arange(128) < torch.randint(64, 129, (8, 1))).long(),
        "labels": torch.randint(2, (8,)),
    }
    optimizer = torch.optim.AdamW(network.parameters(), lr=0, fused=True)
    return network, lambda call: call(**batch).loss, optimizer


TASKS = {"resnet18": resnet18, "small_bert": small_bert}


def gradients(network: Any) -> Outputs:
    return [torch.cat([each.grad.flatten() for each in network.parameters()]).numpy()]


def stepper(task: Task, engine: str, job: Job) -> Callable[[], Any]:
    network, loss_on, optimizer = task
    call = network if engine == "eager" else compiler(engine, job)(network)

    def step() -> Any:
        optimizer.zero_grad()
        loss_on(call).backward()
        optimizer.step()
        return network

    return step


def prepare(engine: str, job: Job) -> Ready:
    torch.set_num_threads(job.threads)
    # Inductor is fastest with channels last, and graft is given the usual layout.
    layouts = [torch.contiguous_format] * (engine != "compile")
    layouts += [torch.channels_last] * (engine != "backend")
    tasks = []
    for layout in layouts:
        torch.manual_seed(1)
        tasks.append(TASKS[job.model.stem](layout))

    def open_model() -> Running:
        steps = [stepper(task, engine, job) for task in tasks]
        return Running(min(steps, key=take_turn) if len(steps) > 1 else steps[0], gradients)

    return Ready(VERSION, open_model)
