"""For each model of the zoo: how soon its `.graft` file opens, how fast that runs, and what the
profiler costs.

Exits with 1 if a result differs from ONNX Runtime's by over 1e-4 of its largest value.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import graft
from cases import ZOO
from engines import OPENERS, onnxruntime_opener, read_inputs, relative_error
from latency import interleave, ratio
from report import Row, table, three_digits


def seconds_to_open(engine: str, model: Path, threads: int) -> float:
    """In a new process, after its imports."""
    command = [sys.executable, __file__, "--open", engine, str(model), f"--threads={threads}"]
    return float(subprocess.check_output(command))


def share_in_steps(trace: Path) -> float:
    """Of the runs after the first, which also compiles."""
    events = json.loads(trace.read_text())["traceEvents"]
    runs = [event for event in events if event.get("cat") == "runs"][1:]
    steps = [each for each in events if "nodes" in each["args"] and each["ts"] >= runs[0]["ts"]]
    return float(sum(step["dur"] for step in steps) / sum(run["dur"] for run in runs))


def measure(model: Path, folder: Path, threads: int, rounds: int) -> tuple[Row, float]:
    compiled, inputs = folder / "model.graft", read_inputs(model)
    command = [str(Path(sys.executable).with_name("graft")), "compile", str(model)]
    command += ["-i", str(model.with_suffix(".in.npz")), f"--threads={threads}"]
    subprocess.check_output([*command, "-o", str(compiled)])
    starts = [
        [seconds_to_open(*each, threads) for each in [("graft", compiled), ("onnxruntime", model)]]
        for _ in range(rounds)
    ]
    ours, theirs = map(list, zip(*starts, strict=True))

    sessions = {
        "source": graft.Session(model, threads=threads),
        "compiled": graft.Session(compiled, threads=threads),
        "profiled": graft.Session(model, threads=threads, profile=True, debug_dir=folder),
    }
    runs = {way: partial(session.run, None, inputs) for way, session in sessions.items()}
    expected = onnxruntime_opener()(model, {"threads": "1"}).run(None, inputs)
    error = max(relative_error(run(), expected) for run in runs.values())
    times = interleave(runs, rounds)
    del runs, sessions  # The trace is written now.
    return {
        "model": model.stem,
        "opens in, ms": three_digits(1e3 * statistics.median(ours)),
        "ONNX Runtime, ms": three_digits(1e3 * statistics.median(theirs)),
        "start ratio": ratio(ours, theirs),
        "speed of the file": ratio(times["compiled"], times["source"]),
        "speed when profiled": ratio(times["profiled"], times["source"]),
        "share in steps": f"{share_in_steps(folder / 'rank0/trace.json'):.1%}",
    }, error


def main() -> int:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--models", type=Path, default=Path("build/models"))
    flags.add_argument("--only", nargs="+", default=ZOO)
    flags.add_argument("--threads", type=int, default=2)
    flags.add_argument("--rounds", type=int, default=7)
    flags.add_argument("--open", nargs=2, help=argparse.SUPPRESS)
    arguments = flags.parse_args()
    if arguments.open:
        opener, start = OPENERS[arguments.open[0]](), time.perf_counter()
        session = opener(Path(arguments.open[1]), {"threads": str(arguments.threads)})
        print(time.perf_counter() - start)
        return 0 if session else 1

    results = []
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            model = arguments.models / f"{name}.onnx"
            results.append(measure(model, Path(folder), arguments.threads, arguments.rounds))
    print(table([row for row, _ in results]))
    return int(any(not error <= 1e-4 for _, error in results))


if __name__ == "__main__":
    sys.exit(main())
