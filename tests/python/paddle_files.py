"""Having Paddle save models, and checking graft against what Paddle gave for them."""

import subprocess

import numpy as np
import pytest

import graft
from helpers import ROOT

STORED = {version: ROOT / f"tests/data/paddle-{version}" for version in (2, 3)}
"""The case `control` of tests/paddle/op_cases.py. The older file is without its call stacks."""
VERSIONS = pytest.mark.parametrize("version", [2, 3])


def run_in_paddle(version, script, *arguments):
    python = ROOT / f".venv-paddle{version}/bin/python"
    if not python.exists():
        pytest.skip("`make test-paddle` installs Paddle")
    subprocess.run([python, ROOT / "tests/paddle" / script, *arguments], check=True)


def arrays_in(file):
    with np.load(file) as archive:
        return dict(archive)


def assert_matches_paddle(folder, model=None, **options):
    session = graft.Session(model or folder, fallback="error", **options)
    for size in range(2):
        expected = list(arrays_in(folder / f"out{size}.npz").values())
        actual = session.run(None, arrays_in(folder / f"in{size}.npz"))
        assert [(y.shape, y.dtype) for y in actual] == [(y.shape, y.dtype) for y in expected]
        for i, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
            bound = 1e-4 * np.abs(theirs).max(initial=0) if theirs.dtype.kind == "f" else 0
            np.testing.assert_allclose(ours, theirs, 0, bound, err_msg=f"output {i}, size {size}")
