"""Compares graft with ONNX Runtime: outputs, latency, time to the first result and peak memory.

Exits with 1 if a model fails, or if its outputs differ by over 1e-4 of their largest value.
"""

import argparse
import json
import os
import statistics
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path

import onnxruntime

import graft
from engines import OPENERS, Options, read_inputs, relative_error
from latency import interleave
from machine import measure_machine
from report import Result, markdown, mean_ratio
from startup import measure_startups
from work import count_work


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def assignment(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="the models to run (default: all)")
    add("--models", type=Path, default=Path("build/models"), help="has NAME.onnx and NAME.in.npz")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for both engines")
    add("--rounds", type=positive, default=9, help="turns for each engine (default: 9)")
    add("--set", type=assignment, action="append", default=[], help="OPTION=VALUE, for graft")
    add("--no-load", action="store_true", help="skip first results and peak memory")
    add("--no-limits", action="store_true", help="skip the machine's limits")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    arguments = parser.parse_args()

    folder = arguments.models
    found = sorted(m.stem for m in folder.glob("*.onnx") if m.with_suffix(".in.npz").exists())
    if not found:
        parser.error(f"'{folder}' has no NAME.onnx with a NAME.in.npz; `make bench` exports some")
    if unknown := [name for name in arguments.names if name not in found]:
        parser.error(f"'{folder}' has no model '{unknown[0]}'; it has {', '.join(found)}")
    if arguments.json and not os.access(arguments.json.parent, os.W_OK):
        parser.error(f"cannot write '{arguments.json}': check that its folder exists")
    arguments.names = arguments.names or found
    return arguments


def measure(model: Path, options: Options, arguments: argparse.Namespace) -> Result:
    inputs = read_inputs(model)
    runs = {e: partial(opener()(model, options).run, None, inputs) for e, opener in OPENERS.items()}
    expected = runs["onnxruntime"]()
    first = runs["graft"]()
    rounds = interleave(runs, arguments.rounds)
    error = max(relative_error(outputs, expected) for outputs in (first, runs["graft"]()))
    del runs  # Frees both sessions before anything else is measured.
    ratios = [b / a for a, b in zip(rounds["graft"], rounds["onnxruntime"], strict=True)]
    return Result(
        model=model.stem,
        seconds={engine: statistics.median(times) for engine, times in rounds.items()},
        speed_ratio=statistics.median(ratios),
        error=error,
        startups=None if arguments.no_load else measure_startups(model, options),
        work=None if arguments.no_limits else count_work(model, inputs),
    )


def main() -> int:
    arguments = parse_arguments()
    options = {"threads": str(arguments.threads)} | dict(arguments.set)
    results = []
    for name in arguments.names:
        print(f"{name}: ", end="", file=sys.stderr, flush=True)
        try:
            results.append(measure(arguments.models / f"{name}.onnx", options, arguments))
            print(f"{results[-1].speed_ratio:.2f} times ONNX Runtime's speed", file=sys.stderr)
        except graft.Error as error:
            print(error, file=sys.stderr)
    if not results:
        return 1

    machine = None if arguments.no_limits else measure_machine(int(options["threads"]))
    versions = {"graft": graft.__version__, "onnxruntime": onnxruntime.__version__}
    print(f"graft {versions['graft']} against ONNX Runtime (ORT) {versions['onnxruntime']}\n")
    print(markdown(results, machine))
    if arguments.json:
        record = {
            "versions": versions,
            "options": options,
            "machine": machine,
            "models": results,
            "geometric_mean": mean_ratio(results),
        }
        arguments.json.write_text(json.dumps(record, indent=2, default=asdict) + "\n")
    return 0 if sum(result.agrees for result in results) == len(arguments.names) else 1


if __name__ == "__main__":
    sys.exit(main())
