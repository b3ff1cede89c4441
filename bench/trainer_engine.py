"""A training step in graft's Trainer, on the network that torch_training.py has exported."""

import json
from functools import partial

import numpy as np

import graft
from engines import Outputs, read_inputs
from job import Job, Ready, Running


def prepare(job: Job) -> Ready:
    inputs = read_inputs(job.model)
    labels = inputs.pop("labels")
    task = json.loads(job.model.with_suffix(".json").read_text())
    trainer = partial(graft.Trainer, job.model, threads=job.threads, fallback="error")

    def gradients(_: object) -> Outputs:
        probe = trainer(optimizer=graft.optim.SGD(lr=1))
        before = probe.parameters()
        probe.step(inputs, labels)
        after = probe.parameters()
        return [
            np.concatenate([(before[name] - after[name]).ravel() for name in task["parameters"]])
        ]

    def open_model() -> Running:
        optimizer = getattr(graft.optim, task["optimizer"])(**task["keywords"])
        return Running(partial(trainer(optimizer=optimizer).step, inputs, labels), gradients)

    return Ready(graft.__version__, open_model)
