"""The benchmark's results, and their Markdown form."""

import statistics
from dataclasses import dataclass

from machine import Machine
from startup import Startup
from work import Work

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Result:
    model: str
    seconds: dict[str, float]
    speed_ratio: float
    """ONNX Runtime's time over graft's: the median of the rounds."""
    error: float
    work: Work | None
    startups: dict[str, Startup] | None

    @property
    def agrees(self) -> bool:
        return self.error <= TOLERANCE


def mean_ratio(results: list[Result]) -> float:
    return statistics.geometric_mean(result.speed_ratio for result in results)


def markdown(results: list[Result], machine: Machine | None) -> str:
    rows = [latency_row(result, machine) for result in results]
    rows.append({"model": "geometric mean", "speed ratio": f"{mean_ratio(results):.2f}"})
    parts = [table(rows)]
    if startups := [startup_row(r.model, r.startups) for r in results if r.startups]:
        parts.append(table(startups))
    if machine:
        parts.append(
            f"{machine.cpu}, threads: {machine.threads}. "
            f"FMA peak {machine.flops_per_second / 1e9:.0f} GFLOP/s, "
            f"memory reads {machine.bytes_per_second / 1e9:.1f} GB/s.\n"
            "A model's limit is the slower of its arithmetic at the peak and reading its weights."
        )
    return "\n\n".join(parts)


def latency_row(result: Result, machine: Machine | None) -> dict[str, str]:
    row = {
        "model": result.model,
        "graft, ms": f"{result.seconds['graft'] * 1e3:.2f}",
        "ORT, ms": f"{result.seconds['onnxruntime'] * 1e3:.2f}",
        "speed ratio": f"{result.speed_ratio:.2f}",
        "error": f"{result.error:.0e}" + ("" if result.agrees else " WRONG"),
    }
    if machine and result.work:
        row["GFLOP"] = f"{result.work.flops / 1e9:.2f}"
        row["weights, MB"] = f"{result.work.weight_bytes / 1e6:.0f}"
        row["share of limit"] = (
            f"{machine.least_seconds(result.work) / result.seconds['graft']:.0%}"
        )
    return row


def startup_row(model: str, startups: dict[str, Startup]) -> dict[str, str]:
    cold, warm, rival = startups["graft_cold"], startups["graft_warm"], startups["onnxruntime"]
    return {
        "model": model,
        "first result: cold, s": f"{cold.seconds:.2f}",
        "warm, s": f"{warm.seconds:.2f}",
        "ORT, s": f"{rival.seconds:.2f}",
        "peak memory, MB": f"{max(cold.peak_bytes, warm.peak_bytes) / 1e6:.0f}",
        "ORT, MB": f"{rival.peak_bytes / 1e6:.0f}",
    }


def table(rows: list[dict[str, str]]) -> str:
    columns = []
    for index, heading in enumerate(rows[0]):
        cells = [heading, *(row.get(heading, "") for row in rows)]
        width = max(map(len, cells))
        cells = [cell.rjust(width) if index else cell.ljust(width) for cell in cells]
        columns.append([cells[0], "-" * (width - 1) + (":" if index else "-"), *cells[1:]])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))
