"""Checks published models and torchvision's architectures against ONNX Runtime, at two sizes.

Exits with 1 if one fails or gives other outputs. `make test-hub` exports them first.
"""

import argparse
import os
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import graft
from engines import OPENERS, Arrays, Options, relative_error
from hub_models import CASES, LOOSER, SEAMS, TOLERANCE
from latency import interleave


def open_both(model: Path, options: Options) -> dict[str, Any]:
    return {engine: opener()(model, options) for engine, opener in OPENERS.items()}


def difference(sessions: dict[str, Any], inputs: Arrays) -> float:
    return relative_error(*(sessions[engine].run(None, inputs) for engine in OPENERS))


def differences_at_seams(
    path: Path, seams: list[str], cases: list[Arrays], options: Options
) -> list[float]:
    """Each seam becomes an output, and what follows it reads an input with ONNX Runtime's value."""
    model = onnx.load(path)
    graph = model.graph
    operands = [node.input[0] for node in graph.node if node.op_type in seams]
    seams = list(dict.fromkeys(operands)) or seams
    graph.output.extend(onnx.helper.make_empty_tensor_value_info(seam) for seam in seams)
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(model, file.name)
        whole = OPENERS["onnxruntime"]()(Path(file.name), options)
        given = [f"{seam}.given" for seam in seams]
        cases = [x | dict(zip(given, whole.run(seams, x), strict=True)) for x in cases]
        for node in graph.node:
            node.input[:] = [f"{name}.given" if name in seams else name for name in node.input]
        for name in given:
            graph.input.append(
                onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
            )
        onnx.save(model, file.name)
        sessions = open_both(Path(file.name), options)
        return [difference(sessions, inputs) for inputs in cases]


def check(model: Path, options: Options, rounds: int) -> tuple[bool, str]:
    name = model.name.split(".")[0]
    sessions = open_both(model, options)
    cases, errors, ratios, programs = [], [], [], []
    for size in (0, 1):
        with np.load(model.with_name(f"{name}.{size}.npz")) as archive:
            inputs = {port.name: archive[port.name] for port in sessions["graft"].get_inputs()}
        cases.append(inputs)
        errors.append(difference(sessions, inputs))
        programs.append(sessions["graft"].stats()["programs"])
        if rounds > 0:
            runs = {engine: partial(each.run, None, inputs) for engine, each in sessions.items()}
            times = interleave(runs, rounds)
            pairs = zip(times["graft"], times["onnxruntime"], strict=True)
            ratios.append(f"{statistics.median(theirs / ours for ours, theirs in pairs):.2f}")
    if name in SEAMS and np.isfinite(errors).all():
        errors = differences_at_seams(model, SEAMS[name], cases, options)
    agrees = max(errors) <= LOOSER.get(name, TOLERANCE)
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
