"""The benchmark's results, and their JSON form."""

import json
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cases import SUITES
from engines import Options
from job import Startup
from latency import speedup
from machine import Machine
from work import Work

LABELS = {
    "graft": "graft",
    "graft_fp32": "graft fp32",
    "onnxruntime": "ORT",
    "openvino": "OpenVINO",
    "openvino_bf16": "OpenVINO bf16",
    "eager": "eager",
    "compile": "torch.compile",
}


@dataclass(frozen=True)
class Timing:
    version: str
    rounds: list[float]
    """The median seconds per run in each."""
    error: float | None
    """None for the engine whose outputs are the standard."""

    @property
    def seconds(self) -> float:
        return statistics.median(self.rounds)


@dataclass(frozen=True)
class Result:
    """All that is known of one case, so that results from several runs can stand together."""

    name: str
    suite: str
    cpu: str
    options: Options
    failed: list[str]
    """The engines that could not run it."""
    timings: dict[str, Timing] = field(default_factory=dict)
    error_bound: float = 0
    startups: dict[str, Startup] = field(default_factory=dict)
    work: Work | None = None
    machine: Machine | None = None

    @property
    def fastest_peer(self) -> str | None:
        """One with wrong outputs counts too: leaving it out could only flatter graft."""
        peers = [engine for engine in self.timings if engine != "graft"]
        return min(peers, key=lambda peer: self.timings[peer].seconds, default=None)

    @property
    def speed_ratio(self) -> float | None:
        """The fastest peer's time over graft's: the median of the rounds."""
        if not self.fastest_peer:
            return None
        ours, theirs = self.timings["graft"].rounds, self.timings[self.fastest_peer].rounds
        return speedup(ours, theirs)

    @property
    def wrong(self) -> list[str]:
        return [e for e, timing in self.timings.items() if (timing.error or 0) > self.error_bound]


def mean_ratio(results: list[Result]) -> float | None:
    """None if any has no ratio, as a mean of the rest would hide that."""
    ratios = [result.speed_ratio for result in results if result.speed_ratio]
    return statistics.geometric_mean(ratios) if len(ratios) == len(results) else None


def by_suite(results: list[Result]) -> dict[str, list[Result]]:
    groups = {suite: [r for r in results if r.suite == suite] for suite in SUITES}
    return {suite: group for suite, group in groups.items() if group}


def save(results: list[Result], path: Path) -> None:
    """A reader, or a run that is stopped, never sees half a file."""
    records = [asdict(result) | {"speed_ratio": result.speed_ratio} for result in results]
    unfinished = path.with_name(f"{path.name}.part")
    unfinished.write_text(json.dumps(records, indent=1) + "\n")
    unfinished.replace(path)


def from_record(record: dict[str, Any]) -> Result:
    del record["speed_ratio"]
    parts: dict[str, Any] = {
        "timings": {engine: Timing(**each) for engine, each in record["timings"].items()},
        "startups": {kind: Startup(**each) for kind, each in record["startups"].items()},
        "work": record["work"] and Work(**record["work"]),
        "machine": record["machine"] and Machine(**record["machine"]),
    }
    return Result(**record | parts)


def load(paths: Iterable[Path]) -> list[Result]:
    """A later result for a case replaces an earlier one."""
    merged: dict[tuple[str, str], Result] = {}
    for path in paths:
        try:
            results = [from_record(record) for record in json.loads(path.read_text())]
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"'{path}' was not written by compare.py --json") from error
        merged |= {(result.suite, result.name): result for result in results}
    if len(cpus := sorted({result.cpu for result in merged.values()})) > 1:
        raise ValueError(f"one report cannot hold results from {' and '.join(cpus)}")
    return list(merged.values())
