"""Compares graft with Paddle Inference on oneDNN, in both of Paddle's releases and formats.

Exits with 1 if graft's outputs are not Paddle's.
"""

import statistics
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from compare import ROOT
from engines import relative_error
from job import Job
from latency import alternate, speedup
from machine import cpu_name
from pytorch import parse_arguments
from report import Row, table, three_digits
from worker import Worker

NAMES = ["resnet50", "mobilenet_v3_large", "encoder"]
PROGRAMS = {2: ".pdmodel", 3: ".json"}


def measure(name: str, threads: int, rounds: int) -> tuple[Row, float]:
    """Also gives graft's worst error."""
    workers: dict[str, Worker] = {}
    errors = []
    with ExitStack() as stack:
        for release, ending in PROGRAMS.items():
            python = ROOT / f".venv-paddle{release}/bin/python"
            prefix = ROOT / f"build/paddle{release}" / name
            if not prefix.with_suffix(".in.npz").exists():
                subprocess.check_call([python, ROOT / "bench/paddle_peer.py", prefix])
            options = {"threads": str(threads), "fallback": "error"}
            job = Job(prefix.with_suffix(ending), options, {}, Path())
            ours, theirs = (
                stack.enter_context(closing(Worker(engine, job, python)))
                for engine in ("graft", "paddle")
            )
            errors.append(relative_error(ours.outputs(), theirs.outputs()))
            workers |= {f"graft, {ending}": ours, f"Paddle {theirs.version}": theirs}
        times = alternate({engine: each.take_turn for engine, each in workers.items()}, rounds)

    medians = {engine: statistics.median(each) for engine, each in times.items()}
    slower = max((e for e in times if e.startswith("graft")), key=medians.__getitem__)
    faster = min((e for e in times if e.startswith("Paddle")), key=medians.__getitem__)
    ratio = speedup(times[slower], times[faster])
    row = {"model": name} | {engine: three_digits(each * 1e3) for engine, each in medians.items()}
    return row | {"speed ratio": f"{ratio:.2f}", "error": f"{max(errors):.0e}"}, max(errors)


def main() -> int:
    arguments = parse_arguments(__doc__, NAMES)
    print(f"{cpu_name()}, threads: {arguments.threads}, milliseconds")
    results = [measure(n, arguments.threads, arguments.rounds) for n in arguments.names or NAMES]
    print(table([row for row, _ in results]))
    return 0 if all(error <= 1e-4 for _, error in results) else 1


if __name__ == "__main__":
    sys.exit(main())
