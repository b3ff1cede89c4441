"""Runs models on changing sizes from several threads, and fails if memory keeps growing."""

import argparse
import itertools
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import graft
from helpers import CLASSIFIER, assert_close, classify, normal, onnx_bytes
from small_zoo import encoder, tokens

THREADS, PERIODS = 4, 12
MOST_GROWTH = 1.03
"""Of the later half over the quarter before it. The first quarter compiles, and takes more."""
PICKING = onnx_bytes("g (bool[n] x) => (int64[1, m] y) { y = NonZero(x) }")


def resident_mebibytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def chores():
    """Each does one run, on sizes that it draws, and checks the result."""
    model = encoder()[0]
    encoders = [graft.Session(model, device=d, fallback="allow") for d in ("cpu", "simnpu")]
    picker, classifier = graft.Session(PICKING), graft.Session(CLASSIFIER)

    def encode(draw):
        length = draw(2, 16)
        inputs = tokens(draw(1, length), length)
        on_cpu, on_simnpu = (session.run(None, inputs)[0] for session in encoders)
        assert_close(on_simnpu, on_cpu)

    def pick(draw):
        x = normal(draw(1, 5000), seed=draw(0, 10**6)) > 0
        np.testing.assert_array_equal(picker.run(None, {"x": x})[0], np.nonzero(x))

    def score(draw, session=classifier):
        x = normal(draw(1, 3000), 4)
        assert_close(session.run(None, {"x": x})[0], classify(x))

    def fail(draw):
        try:
            classifier.run(None, {"x": normal(draw(1, 3000), 5)})
        except graft.Error:
            return
        raise AssertionError("a wrong shape was taken")

    return [encode, pick, score, fail] * 8 + [lambda draw: score(draw, graft.Session(CLASSIFIER))]


def soak(seconds):
    """Gives the most resident memory of each period."""
    todo, runs, peaks = chores(), itertools.count(), [0.0] * PERIODS
    start = time.monotonic()

    def work(seed):
        chance = random.Random(seed)
        while (period := int((time.monotonic() - start) / seconds * PERIODS)) < PERIODS:
            chance.choice(todo)(chance.randint)
            next(runs)
            peaks[period] = max(peaks[period], resident_mebibytes())

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))
    print(next(runs), "runs; MiB in each period:", *(f"{peak:.1f}" for peak in peaks))
    return peaks


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3600)
    peaks = soak(parser.parse_args().seconds)
    sys.exit(max(peaks[PERIODS // 2 :]) > MOST_GROWTH * max(peaks[PERIODS // 4 : PERIODS // 2]))
