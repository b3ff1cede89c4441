"""One rank of ranks.py's comparison: the Trainer and DDP take turns in the same processes."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import graft
from latency import alternate
from torch_training import Task, gradients, seeded


def own_task(name: str, layout: Any) -> Task:
    task = seeded(name, layout)
    return task._replace(labels=task.labels.roll(graft.distributed.rank()))


def ddp_step(task: Task, compiles: bool) -> Callable[[], None]:
    network = torch.nn.parallel.DistributedDataParallel(
        task.network, gradient_as_bucket_view=True, forward_sync_buffers=False
    )
    optimizer = getattr(torch.optim, task.optimizer)(
        network.parameters(), **task.keywords, fused=True
    )
    call = torch.compile(network) if compiles else network

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(task.scores(call, task.inputs), task.labels).backward()
        optimizer.step()

    return step


def exact_gradients(task: Task) -> Any:
    """DDP's, in f64."""
    inputs = {n: x.double() if x.is_floating_point() else x for n, x in task.inputs.items()}
    ddp_step(task._replace(network=task.network.double(), inputs=inputs), compiles=False)()
    return gradients(task.network)[0]


def turn(step: Callable[[], object]) -> float:
    graft.distributed.barrier()
    start = time.perf_counter()
    step()
    graft.distributed.barrier()
    return time.perf_counter() - start


def main() -> None:
    model, rounds = Path(sys.argv[1]), int(sys.argv[2])
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo")
    task = own_task(model.stem, torch.contiguous_format)
    batch = {name: x.numpy() for name, x in task.inputs.items()}, task.labels.numpy()
    eager = own_task(model.stem, torch.channels_last)

    def trainer(optimizer: Any, syncs: bool = False) -> graft.Trainer:
        return graft.Trainer(
            model, optimizer=optimizer, strategy=graft.Strategy(sync_batch_norm=syncs)
        )

    optimizer = getattr(graft.optim, task.optimizer)(**task.keywords)
    steps: dict[str, Callable[[], object]] = {
        "graft": partial(trainer(optimizer).step, *batch),
        "Inductor": ddp_step(own_task(model.stem, torch.channels_last), compiles=True),
        "eager": ddp_step(eager, compiles=False),
        "graft, synchronised": partial(trainer(optimizer, syncs=True).step, *batch),
    }
    turns = {engine: partial(turn, step) for engine, step in steps.items()}
    alternate(turns, 2)  # DDP lays its buckets out anew after the first step.
    times = alternate(turns, rounds)

    probe = trainer(graft.optim.SGD(lr=1))
    before = probe.parameters()
    probe.step(*batch)
    after, names = (
        probe.parameters(),
        json.loads(model.with_suffix(".json").read_text())["parameters"],
    )
    ours = np.concatenate([(before[name] - after[name]).ravel() for name in names])
    exact = exact_gradients(own_task(model.stem, torch.contiguous_format))
    errors = [
        float(np.linalg.norm(x - exact) / np.linalg.norm(exact))
        for x in (ours, *gradients(eager.network))
    ]
    print(json.dumps({**times, "errors": errors}))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
