"""Timing engines in alternating turns, so that a noisy machine disturbs them alike."""

import statistics
import time
from collections.abc import Callable, Mapping

TURN_SECONDS = 0.25
FEWEST_RUNS = 3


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
    deadline = time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < deadline or len(times) < FEWEST_RUNS:
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def interleave(runs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Each engine's median seconds per run in each round. They take turns at going first."""
    medians: dict[str, list[float]] = {engine: [] for engine in runs}
    for number in range(rounds):
        for engine in list(runs)[:: -1 if number % 2 else 1]:
            medians[engine].append(take_turn(runs[engine]))
    return medians
