"""Compares the cpu device's two providers, and measures what the engine spends on each step.

Exits with 1 if a model's outputs differ from ONNX Runtime's by over 1e-4 of their largest value.
"""

import argparse
import os
import statistics
import sys
from functools import partial
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import graft
from cases import find_cases
from engines import onnxruntime_opener, read_inputs, relative_error
from latency import interleave, speedup

KINDS = ("generated", "library")


def compare(model: Path, threads: int, rounds: int) -> tuple[str, float]:
    """A row of the table, and the larger of the two errors."""
    inputs = read_inputs(model)
    expected = onnxruntime_opener()(model, {"threads": str(threads)}).run(None, inputs)
    sessions = {
        k: graft.Session(model, provider=k, threads=threads, fallback="error") for k in KINDS
    }
    runs = {kind: partial(session.run, None, inputs) for kind, session in sessions.items()}
    error = max(relative_error(run(), expected) for run in runs.values())
    times = interleave(runs, rounds)
    ratio = speedup(*times.values())
    steps = [step["provider"] for step in sessions["library"].explain()["steps"]]
    cells = [
        model.stem,
        *(f"{statistics.median(times[kind]) * 1e3:.1f}" for kind in KINDS),
        f"{ratio:.2f}",
        f"{steps.count('library')} of {len(steps)}",
        f"{error:.0e}",
    ]
    return f"| {' | '.join(cells)} |", error


def chain(length: int) -> bytes:
    """Products of 2x2 matrices, which do not fuse and take next to no time."""
    swap = numpy_helper.from_array(np.array([[0, 1], [1, 0]], np.float32), "swap")
    nodes = [helper.make_node("MatMul", [f"x{i}", "swap"], [f"x{i + 1}"]) for i in range(length)]
    first, last = (
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, [2, 2]) for i in (0, length)
    )
    graph = helper.make_graph(nodes, "chain", [first], [last], [swap])
    serialised: bytes = helper.make_model(graph).SerializeToString()
    return serialised


def seconds_per_step(threads: int, rounds: int) -> float:
    """What one more step adds to a run. The kernel's own time is in it, so it is an upper bound."""
    x = np.arange(4, dtype=np.float32).reshape(2, 2)
    sessions = [graft.Session(chain(length), threads=threads) for length in (10, 1010)]
    runs = {str(i): partial(session.run, None, {"x0": x}) for i, session in enumerate(sessions)}
    if any(relative_error(run(), [x]) > 0 for run in runs.values()):
        sys.exit("an even number of swaps changed the matrix")
    few, many = (len(session.explain()["steps"]) for session in sessions)
    short, long = map(statistics.median, interleave(runs, rounds).values())
    return (long - short) / (many - few)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", type=Path, default=Path("build/models"), help="has NAME.onnx and NAME.in.npz")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=int, default=5, help="turns for each provider (default: 5)")
    arguments = parser.parse_args()
    cases = [case for case in find_cases(arguments.models) if case.suite in ("zoo", "own")]
    models = [arguments.models / f"{case.model}.onnx" for case in cases]
    if not models:
        parser.error(
            f"'{arguments.models}' has no NAME.onnx with a NAME.in.npz; `make bench` exports some"
        )

    print("| model | generated, ms | library, ms | ratio | library's steps | error |")
    print("|---|--:|--:|--:|--:|--:|")
    worst = 0.0
    for model in models:
        row, error = compare(model, arguments.threads, arguments.rounds)
        print(row, flush=True)
        worst = max(worst, error)
    overhead = seconds_per_step(arguments.threads, arguments.rounds)
    print(f"\nThe engine spends at most {overhead * 1e6:.2f} microseconds on a step.")
    return 0 if worst <= 1e-4 else 1


if __name__ == "__main__":
    sys.exit(main())
