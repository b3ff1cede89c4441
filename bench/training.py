"""Compares a Trainer's step with PyTorch's, and measures recomputation and an eager op.

Exits with 1 if the Trainer's gradients are not eager PyTorch's, or recomputation changes a loss.
"""

import statistics
import subprocess
import sys
import timeit
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import graft
from compare import ROOT
from engines import read_inputs
from job import Job
from latency import alternate, interleave, speedup
from machine import cpu_name
from pytorch import TRAINED, error_of, parse_arguments
from report import Row, table, three_digits
from startup import launch_compiled
from worker import Worker

PEER_PYTHON = ROOT / ".venv-export/bin/python"
LABELS = {"trainer": "graft", "compile": "Inductor", "eager": "eager"}
PARTS = [*TRAINED, "recomputation", "op"]


def exported(name: str) -> Path:
    model = ROOT / f"build/training/{name}.onnx"
    if not model.with_suffix(".json").exists():
        subprocess.check_call([PEER_PYTHON, Path(__file__).with_name("torch_training.py"), model])
    return model


def megabytes(engine: str, job: Job) -> str:
    """What three steps add to a process that has imported its packages."""
    with closing(Worker(engine, replace(job, spares_memory=True), PEER_PYTHON)) as worker:
        return f"{(worker.startup.peak_bytes - worker.startup.idle_bytes) / 1e6:.0f}"


def compare(name: str, threads: int, rounds: int) -> tuple[Row, bool]:
    launch = partial(Worker, peer_python=PEER_PYTHON)
    options = {"threads": str(threads), "fallback": "error"}
    job = Job(exported(name), options, {}, ROOT / f"build/inductor/{name}.{threads}", trains=True)
    with ExitStack() as stack:
        workers = {"compile": stack.enter_context(closing(launch_compiled(job, launch)[0]))}
        workers |= {e: stack.enter_context(closing(launch(e, job))) for e in ("trainer", "eager")}
        times = alternate({engine: each.take_turn for engine, each in workers.items()}, rounds)
        error = error_of(workers["trainer"].outputs(), workers["eager"].outputs(), trains=True)
    rival = min(times["compile"], times["eager"], key=statistics.median)
    ratio = speedup(times["trainer"], rival)
    row = {"model": name}
    row |= {f"{LABELS[e]}, ms": three_digits(statistics.median(times[e]) * 1e3) for e in LABELS}
    row |= {"speed ratio": f"{ratio:.2f}", "error": f"{error:.0e}"}
    return row | {f"{LABELS[e]}, MB": megabytes(e, job) for e in LABELS}, error <= 1e-2


def recomputation(threads: int, rounds: int) -> tuple[list[Row], bool]:
    model = exported("deep_bert")
    inputs = read_inputs(model)
    labels = inputs.pop("labels")
    make = partial(graft.Trainer, model, optimizer=graft.optim.SGD(0), threads=threads)
    trainers = {"none": make(), "the most": make(recompute=True)}
    losses = {each.step(inputs, labels) for each in trainers.values()}
    whole = trainers["none"].explain()["working_bytes"]
    trainers["to fit half"] = make(recompute=whole // 2)
    losses.add(trainers["to fit half"].step(inputs, labels))
    times = interleave(
        {name: partial(t.step, inputs, labels) for name, t in trainers.items()}, rounds
    )
    rows = [
        {
            "recomputation": name,
            "step, ms": three_digits(statistics.median(times[name]) * 1e3),
            "time ratio": f"{statistics.median(np.divide(times[name], times['none'])):.2f}",
            "temporaries, MB": f"{trainer.explain()['working_bytes'] / 1e6:.0f}",
        }
        for name, trainer in trainers.items()
    ]
    return rows, len(losses) == 1


def eager_ops() -> list[Row]:
    x = graft.tensor(np.ones((4, 4), np.float32))
    rows, calls = [], 20_000
    for code in ("x + x", "x * 0.5", "x @ x", "graft.ops.exp(x)", "x.sum()"):
        times = timeit.repeat(code, globals={"x": x, "graft": graft}, number=calls, repeat=9)
        rows.append({"eager op": code, "µs": f"{statistics.median(times) / calls * 1e6:.2f}"})
    return rows


def main() -> int:
    arguments = parse_arguments(__doc__, PARTS)
    names, how = arguments.names or PARTS, (arguments.threads, arguments.rounds)

    print(f"{cpu_name()}, threads: {arguments.threads}")
    results = [compare(name, *how) for name in TRAINED if name in names]
    all_right = all(is_right for _, is_right in results)
    if results:
        print(f"\n{table([row for row, _ in results])}")
    if "recomputation" in names:
        rows, is_right = recomputation(*how)
        all_right &= is_right
        print(f"\n{table(rows)}")
    if "op" in names:
        print(f"\n{table(eager_ops())}")
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
