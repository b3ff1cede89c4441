"""On an NVIDIA GPU: compares the zoo on graft's devices with PyTorch, all in f32 without TF32.

Every engine takes its inputs from the host, and brings its outputs back.
Exits with 1 if a result differs from ONNX Runtime's by over 1e-4 of its largest value.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

import graft
from cases import ZOO
from engines import Arrays, Outputs, onnxruntime_opener, read_inputs, relative_error
from latency import interleave, ratio
from recipes import Positional, build
from report import Row, table, three_digits

WAYS = {
    "cuda": {"device": "cuda"},
    "opencl": {"device": "opencl"},
}


def on_pytorch(network: Any, inputs: Arrays) -> Outputs:
    with torch.inference_mode():
        outputs = network(*(torch.from_numpy(x).cuda() for x in inputs.values()))
        return [y.cpu().numpy() for y in outputs]


def peers(name: str, inputs: Arrays) -> dict[str, Callable[[], Outputs]]:
    network = Positional(build(name)).eval().cuda()
    # This mode replays CUDA graphs, as graft does.
    compiled = torch.compile(network, dynamic=False, mode="reduce-overhead")
    return {
        "eager": partial(on_pytorch, network, inputs),
        "torch.compile": partial(on_pytorch, compiled, inputs),
    }


def measure(model: Path, rounds: int) -> tuple[Row, float]:
    inputs = read_inputs(model)
    expected = onnxruntime_opener()(model, {"threads": "1"}).run(None, inputs)
    runs: dict[str, Callable[[], Outputs]] = {
        way: partial(graft.Session(model, fallback="error", **options).run, None, inputs)
        for way, options in WAYS.items()
    }
    runs |= peers(model.stem, inputs)
    # Graphs are replayed only after the first few runs.
    errors = {
        engine: max(relative_error(run(), expected) for _ in range(4))
        for engine, run in runs.items()
    }
    times = interleave(runs, rounds)
    medians = {engine: statistics.median(seconds) for engine, seconds in times.items()}
    fastest = min((engine for engine in runs if engine not in WAYS), key=medians.__getitem__)
    return {
        "model": model.stem,
        **{f"{engine}, ms": three_digits(1e3 * median) for engine, median in medians.items()},
        "speed ratio": ratio(times["cuda"], times[fastest]),
        "error": f"{max(errors[way] for way in WAYS):.0e}",
    }, max(errors.values())


def main() -> int:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--models", type=Path, default=Path("build/models"))
    flags.add_argument("--only", nargs="+", default=ZOO)
    flags.add_argument("--rounds", type=int, default=3)
    arguments = flags.parse_args()
    if not torch.cuda.is_available():
        flags.error("PyTorch finds no NVIDIA GPU: check the driver with nvidia-smi")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    results = [measure(arguments.models / f"{n}.onnx", arguments.rounds) for n in arguments.only]
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print(table([row for row, _ in results]))
    return int(any(not error <= 1e-4 for _, error in results))


if __name__ == "__main__":
    sys.exit(main())
