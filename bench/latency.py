"""Timing engines in alternating turns, so that a noisy machine disturbs them alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial

TURN_SECONDS = 0.25
FEWEST_RUNS = 3
LONG_TURN_SECONDS = 1.0
"""A turn that has lasted so long has averaged out enough, even with fewer runs."""


def wait_until_idle() -> None:
    """Waits out threads that still spin after a turn, and would take a core from the next."""
    nap = 0.02
    for _ in range(100):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 10:
            return
    raise RuntimeError("an engine's threads are still busy two seconds after its last run")


def take_turn(run: Callable[[], object]) -> float:
    wait_until_idle()
    run()  # Wakes this engine's threads, and takes the caches back from the other.
    times: list[float] = []
    began = time.perf_counter()
    while (start := time.perf_counter()) - began < (
        LONG_TURN_SECONDS if len(times) < FEWEST_RUNS else TURN_SECONDS
    ):
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def alternate(turns: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """What each engine's turn gave in each round. Every other round goes in reverse."""
    medians: dict[str, list[float]] = {engine: [] for engine in turns}
    for number in range(rounds):
        for engine in list(turns)[:: -1 if number % 2 else 1]:
            medians[engine].append(turns[engine]())
    return medians


def speedup(ours: list[float], theirs: list[float]) -> float:
    """How many times as fast, as the median over the rounds."""
    return statistics.median(b / a for a, b in zip(ours, theirs, strict=True))


def ratio(ours: list[float], theirs: list[float]) -> str:
    return f"{speedup(ours, theirs):.2f}"


def interleave(runs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """The median seconds per run in each round, for engines that share this process."""
    return alternate({engine: partial(take_turn, run) for engine, run in runs.items()}, rounds)
