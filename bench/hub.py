"""Checks published models and torchvision's architectures against ONNX Runtime, at two sizes.

Exits with 1 if one fails or gives other outputs. `make test-hub` exports them first.
"""

import argparse
import os
import statistics
import sys
from functools import partial
from pathlib import Path

import numpy as np

import graft
from engines import OPENERS, Options, relative_error
from hub_models import CASES, TOLERANCE
from latency import interleave


def check(model: Path, options: Options, rounds: int) -> tuple[bool, str]:
    name = model.name.split(".")[0]
    sessions = {engine: opener()(model, options) for engine, opener in OPENERS.items()}
    errors, ratios, programs = [], [], []
    for size in (0, 1):
        with np.load(model.with_name(f"{name}.{size}.npz")) as archive:
            wanted = {port.name: archive[port.name] for port in sessions["graft"].get_inputs()}
        runs = {engine: partial(session.run, None, wanted) for engine, session in sessions.items()}
        errors.append(relative_error(runs["graft"](), runs["onnxruntime"]()))
        programs.append(sessions["graft"].stats()["programs"])
        if rounds > 0:
            times = interleave(runs, rounds)
            pairs = zip(times["graft"], times["onnxruntime"], strict=True)
            ratios.append(f"{statistics.median(theirs / ours for ours, theirs in pairs):.2f}")
    agrees = max(errors) <= TOLERANCE
    cells = [
        ", ".join(f"{error:.0e}" for error in errors) + ("" if agrees else " (wrong)"),
        ", ".join(ratios),
        f"{programs[0]}, {programs[1] - programs[0]}",
    ]
    return agrees, " | ".join(cells)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", default=CASES, metavar="NAME.EXPORTER", help="default: all")
    add("--models", type=Path, default=Path("build/hub"), help="where hub_export.py put them")
    add("--threads", default=str(len(os.sched_getaffinity(0))), help="for both engines")
    add("--device", default="cpu")
    add("--rounds", type=int, default=3, help="timed turns for each engine; may be 0")
    arguments = parser.parse_args()
    options = {"threads": arguments.threads, "device": arguments.device}

    print("| model | error | speed, times ONNX Runtime's | programs compiled |\n|---|---|---|---|")
    failures = 0
    for case in arguments.cases:
        model = arguments.models / f"{case}.onnx"
        if model.with_suffix(".failed").exists():
            print(f"| {case} | PyTorch cannot export it | | |")
            continue
        try:
            agrees, cells = check(model, options, arguments.rounds)
        except graft.Error as error:
            print(error, file=sys.stderr)
            agrees, cells = False, "failed | |"
        failures += not agrees
        print(f"| {case} | {cells} |", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
