"""Compares two ranks with PyTorch's DDP, and what `explain` foresees with what four ranks need.

Exits with 1 if the gradients are not those of DDP in f64.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import graft
from engines import read_inputs
from latency import speedup
from machine import cpu_name
from pytorch import TRAINED, parse_arguments
from report import Row, table, three_digits
from training import PEER_PYTHON, exported
from worker import KEEP_FREED_MEMORY

STRATEGIES: list[dict[str, Any]] = [
    {"data": 4},
    {"data": 4, "sharding": 1},
    {"data": 4, "sharding": 3},
    {"data": 2, "pipeline": 2, "micro_batches": 2},
    {"data": 2, "tensor": 2},
]


def on_ranks(count: int, python: Path, script: str, *words: object, **variables: str) -> list[Any]:
    """Each rank prints one line of JSON."""
    launch = [Path(sys.executable).with_name("graft"), "launch", f"-n{count}", "--threads=1"]
    command = [*launch, python, Path(__file__).with_name(script), *map(str, words)]
    lines = subprocess.check_output(command, env=os.environ | variables, text=True).splitlines()  # type: ignore[arg-type]
    return [json.loads(line.partition(" ")[2]) for line in sorted(lines)]


def against_ddp(name: str, rounds: int) -> tuple[Row, bool]:
    times, _ = on_ranks(2, PEER_PYTHON, "ranks_ddp.py", exported(name), rounds, **KEEP_FREED_MEMORY)
    error, theirs = times.pop("errors")
    rival = min(times["Inductor"], times["eager"], key=statistics.median)
    row = {"model": name} | {
        f"{e}, ms": three_digits(statistics.median(times[e]) * 1e3) for e in times
    }
    ratio = speedup(times["graft"], rival)
    row |= {"speed ratio": f"{ratio:.2f}", "error": f"{error:.1e}", "eager's": f"{theirs:.1e}"}
    return row, error <= 1e-2


def foreseen(strategy: dict[str, Any]) -> list[dict[str, int]]:
    model = exported("small_bert")
    batch = {
        n: np.concatenate([x] * strategy.get("micro_batches", 1))
        for n, x in read_inputs(model).items()
    }
    labels = batch.pop("labels")
    report = graft.Trainer(model, threads=1).explain(graft.Strategy(**strategy), batch, labels)
    return list(report["ranks"])


def needs(strategy: dict[str, Any]) -> Row:
    """Of the rank that is furthest from what was foreseen."""
    ours = foreseen(strategy)
    with tempfile.TemporaryDirectory() as folder:
        words = exported("small_bert"), json.dumps(strategy), folder
        real = on_ranks(4, Path(sys.executable), "ranks_needs.py", *words)
    row = {"strategy": ",".join(f"{name}={value}" for name, value in strategy.items())}
    for key in ("state", "memory", "sent"):
        pairs = [(a[f"{key}_bytes"], b[key]) for a, b in zip(ours, real, strict=True) if b[key]]
        worst = max(pairs, key=lambda pair: abs(pair[0] / pair[1] - 1), default=None)
        row[f"{key}, MB"] = f"{worst[0] / 1e6:.0f}, {worst[1] / 1e6:.0f}" if worst else ""
    return row


def first_stage(schedule: str) -> Row:
    row = {"schedule": schedule}
    for count in (2, 4, 8, 16):
        rank = foreseen({"pipeline": 2, "micro_batches": count, "schedule": schedule})[0]
        row[f"{count}, MB"] = f"{(rank['memory_bytes'] - rank['state_bytes']) / 1e6:.0f}"
    return row


def main() -> int:
    parts = [*TRAINED, "needs", "schedules"]
    arguments = parse_arguments(__doc__, parts, has_threads=False)
    names = arguments.names or parts
    print(f"{cpu_name()}, a thread for each rank")
    results = [against_ddp(name, arguments.rounds) for name in TRAINED if name in names]
    if results:
        print(f"\n{table([row for row, _ in results])}")
    if "needs" in names:
        print(f"\nForeseen, and measured:\n{table(list(map(needs, STRATEGIES)))}")
    if "schedules" in names:
        rows = [first_stage("1f1b"), first_stage("gpipe")]
        print(f"\nTemporaries of the first stage, by micro-batches:\n{table(rows)}")
    return 0 if all(is_right for _, is_right in results) else 1


if __name__ == "__main__":
    sys.exit(main())
