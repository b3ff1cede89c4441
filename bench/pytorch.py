"""Compares `torch.compile(backend="graft")` with Inductor and eager PyTorch.

Exits with 1 if an engine's outputs, or a training step's gradients, are not eager's.
"""

import argparse
import os
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from cases import ZOO
from compare import ROOT, positive
from engines import Outputs, relative_error
from job import Job
from latency import alternate, speedup
from machine import cpu_name
from report import Row, table, three_digits
from startup import launch_compiled
from worker import Worker

TRAINED = ["resnet18", "small_bert"]


def error_of(actual: Outputs, expected: Outputs, trains: bool) -> float:
    """Where a ReLU's input rounds to the other side of 0, a few gradients change by much."""
    if not trains:
        return relative_error(actual, expected)
    return float((((actual[0] - expected[0]) ** 2).sum() / (expected[0] ** 2).sum()) ** 0.5)


def measure(name: str, threads: int, rounds: int) -> tuple[Row, float, bool]:
    """Also gives the speed ratio, and whether the results are right."""
    trains = name in TRAINED
    launch = partial(Worker, peer_python=ROOT / ".venv-export/bin/python")
    with ExitStack() as stack:
        options = {"threads": str(threads), "fallback": "error"}
        options["cache_dir"] = stack.enter_context(tempfile.TemporaryDirectory())
        job = Job(Path(name), options, {}, ROOT / f"build/inductor/{name}.{threads}", trains)
        inductor, cold = launch_compiled(job, launch)
        workers = {"compile": stack.enter_context(closing(inductor))}
        for engine in ("backend", "eager"):
            workers[engine] = stack.enter_context(closing(launch(engine, job)))
        times = alternate({engine: each.take_turn for engine, each in workers.items()}, rounds)
        expected = workers["eager"].outputs()
        errors = [error_of(workers[e].outputs(), expected, trains) for e in ("backend", "compile")]

    medians = {engine: statistics.median(each) for engine, each in times.items()}
    rival = min(("compile", "eager"), key=medians.__getitem__) if trains else "compile"
    ratio = speedup(times["backend"], times[rival])
    row = {
        "model": name,
        "graft, ms": three_digits(medians["backend"] * 1e3),
        "Inductor": three_digits(medians["compile"] * 1e3),
        "eager": three_digits(medians["eager"] * 1e3),
        "speed ratio": f"{ratio:.2f}",
        "error": f"{errors[0]:.0e}",
        "Inductor's": f"{errors[1]:.0e}",
        "first call, s": f"{workers['backend'].startup.seconds:.1f}",
        "Inductor, s": f"{cold.seconds:.1f}",
    }
    return row, ratio, max(errors) <= (1e-2 if trains else 1e-4)


def parse_arguments(
    description: str, names: list[str], has_threads: bool = True
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"of {', '.join(names)}")
    if has_threads:
        add("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=positive, default=9, help="turns for each engine (default: 9)")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"there is no '{unknown.pop()}'")
    return arguments


def main() -> int:
    arguments = parse_arguments(__doc__, [*ZOO, *TRAINED])
    print(f"{cpu_name()}, threads: {arguments.threads}")
    all_right = True
    for title, names in (("inference", ZOO), ("a training step", TRAINED)):
        rows, ratios = [], []
        for name in (name for name in names if name in (arguments.names or names)):
            row, ratio, is_right = measure(name, arguments.threads, arguments.rounds)
            print(f"{name}: {ratio:.2f}{'' if is_right else ', WRONG'}", file=sys.stderr)
            rows.append(row)
            ratios.append(ratio)
            all_right &= is_right
        if rows:
            mean = f"{statistics.geometric_mean(ratios):.2f}"
            rows.append({"model": "geometric mean", "speed ratio": mean})
            print(f"\n### {title}\n\n{table(rows)}")
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
