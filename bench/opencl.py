"""On the opencl device: compares matmul with CLBlast's, and a model with and without fusion.

Exits with 1 if a result differs from NumPy's or ONNX Runtime's by over 1e-4 of its largest value.
"""

import argparse
import statistics
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from onnx import parser

import graft
from clblast import Clblast
from engines import onnxruntime_opener, read_inputs, relative_error
from latency import interleave, ratio
from report import Row, table, three_digits

SIZES = [(128, 768, 768), (128, 768, 3072), (197, 3072, 768), (1024, 1024, 1024)]


def tiles(side: int, items: int, vector: int, stage: int, is_local: int) -> dict[str, int]:
    """A setting of CLBlast's main kernel, in its tuner's terms."""
    shared = {"GEMMK": 0, "KREG": 1, "KWG": stage, "KWI": 2, "STRM": 0, "STRN": 0}
    shared |= dict.fromkeys(("MDIMA", "MDIMC", "NDIMB", "NDIMC"), items)
    return shared | {
        "MWG": side,
        "NWG": side,
        "SA": is_local,
        "SB": is_local,
        "VWM": vector,
        "VWN": vector,
    }


# Its database knows few processors, so it gets the best of its default and these.
CANDIDATES = [
    tiles(side, items, vector, 32, is_local)
    for side, items, vector in [
        (64, 8, 8),
        (128, 8, 8),
        (128, 16, 8),
        (64, 4, 8),
        (32, 4, 8),
        (64, 16, 4),
    ]
    for is_local in (0, 1)
]


def tune(peer: Clblast) -> None:
    matrices = [peer.upload(np.ones((1024, 1024), np.float32)) for _ in range(3)]

    def seconds(setting: dict[str, int] | None) -> float:
        if setting:
            peer.override("Xgemm", setting)
        run = partial(peer.multiply, matrices[0], matrices[1], matrices[2], (1024, 1024, 1024))
        return min(timeit.repeat(run, number=1, repeat=3))

    default = seconds(None)
    # The tuned kernel is otherwise kept for large products.
    peer.override("GemmRoutine", {"XGEMM_MIN_INDIRECT_SIZE": 0})
    best = min(CANDIDATES, key=seconds)
    print(f"CLBlast is {default / seconds(best):.1f} times as fast as by default with {best}")


def matmul(peer: Clblast, sizes: tuple[int, int, int], rounds: int) -> tuple[Row, float]:
    rows, depth, columns = sizes
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape, np.float32) for shape in (sizes[:2], sizes[1:]))
    signature = (
        f"(float[{rows},{depth}] a, float[{depth},{columns}] b) => (float[{rows},{columns}] y)"
    )
    model = parser.parse_model(
        f'<opset_import: ["": 20]> product {signature} {{ y = MatMul(a, b) }}'
    )
    session = graft.Session(model.SerializeToString(), device="opencl", fallback="error")
    inputs = {"a": graft.tensor(a, device="opencl"), "b": graft.tensor(b, device="opencl")}
    left, right, result = map(peer.upload, (a, b, np.zeros((rows, columns), np.float32)))

    # graft's time also has the download of the result.
    runs: dict[str, Callable[[], object]] = {
        "graft": partial(session.run, None, inputs),
        "CLBlast": partial(peer.multiply, left, right, result, sizes),
    }
    times = interleave(runs, rounds)
    results = [session.run(None, inputs)[0], peer.download(result, (rows, columns))]
    row = {"matmul": "x".join(map(str, sizes))}
    for engine, seconds in times.items():
        row[f"{engine}, GFLOP/s"] = three_digits(
            2e-9 * rows * depth * columns / statistics.median(seconds)
        )
    return row | {"speed ratio": ratio(*times.values())}, relative_error(results, [a @ b] * 2)


def fusion(model: Path, rounds: int) -> tuple[Row, float]:
    inputs = read_inputs(model)
    expected = onnxruntime_opener()(model, {"threads": "1"}).run(None, inputs)
    sessions = {
        way: graft.Session(model, device="opencl", fallback="error", fusion=way)
        for way in ("on", "off")
    }
    runs = {way: partial(session.run, None, inputs) for way, session in sessions.items()}
    error = max(relative_error(run(), expected) for run in runs.values())
    times = interleave(runs, rounds)
    row = {"model": model.stem}
    for way, session in sessions.items():
        row[f"fusion {way}, ms"] = three_digits(statistics.median(times[way]) * 1e3)
        row[f"kernels, {way}"] = str(len(session.explain()["steps"]))
    return row | {"speed ratio": ratio(*times.values())}, error


def main() -> int:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--models", type=Path, default=Path("build/models"))
    flags.add_argument("--rounds", type=int, default=7)
    arguments = flags.parse_args()

    peer = Clblast()
    tune(peer)
    products = [matmul(peer, sizes, arguments.rounds) for sizes in SIZES]
    print(f"\n{table([row for row, _ in products])}")
    fused = fusion(arguments.models / "bert_base.onnx", arguments.rounds)
    print(f"\n{table([fused[0]])}")
    return 0 if max(error for _, error in [*products, fused]) <= 1e-4 else 1


if __name__ == "__main__":
    sys.exit(main())
