"""`graft formats` against a search by brute force, and the combinations that it offers, run."""

import json
import random
import subprocess

import numpy as np
import pytest

import akg_reference as reference
import akg_selector as selector
from akg_kernels import Kernel, random_feed, run, session_of
from akg_reference import NZ, tiled
from helpers import GRAFT


def formats(kernel):
    command = [GRAFT, "formats", "/dev/stdin"]
    return subprocess.run(
        command, input=json.dumps(kernel), capture_output=True, text=True, timeout=60
    )


def test_the_order_of_entries():
    k = Kernel()
    k.Add(k.input([16, 32], "float16"), k.input([32], "float16"))
    dtypes, tiled_too = "float16,float32,float16,float32", f"ND,ND,{NZ},{NZ}"
    assert list(json.loads(formats(k.info()).stdout).items()) == [
        ("input0", {"name": "x0", "dtype": dtypes, "format": tiled_too}),
        ("input1", {"name": "x1", "dtype": dtypes, "format": "ND,ND,ND,ND"}),
        ("output0", {"name": "y0", "dtype": dtypes, "format": tiled_too}),
    ]


def test_random_kernels_against_brute_force():
    sizes = []
    for seed in range(1000):
        kernel = selector.RandomKernel(seed).info
        expected, actual = selector.answer(kernel), formats(kernel)
        assert actual.returncode == (0 if expected else 2), (seed, actual.stderr)
        assert json.loads(actual.stdout or "null") == expected, seed
        sizes.append(expected["output0"]["dtype"].count(",") + 1 if expected else 0)
    assert sizes.count(0) > 20
    assert sum(size > 8 for size in sizes) > 100


@pytest.mark.parametrize(
    ("device", "seeds", "most"),
    [
        ("ref", 100, 6),
        pytest.param("ref", 1000, None, marks=pytest.mark.slow),
        pytest.param("cpu", 100, 4, marks=pytest.mark.slow),
        pytest.param("simnpu", 100, 4, marks=pytest.mark.slow),
    ],
)
def test_each_combination_gives_the_same_result(device, seeds, most):
    count = 0
    for seed in range(seeds):
        kernel = selector.RandomKernel(seed).info
        # Halves hold these exactly, so every combination starts from the same numbers.
        feed = {name: np.float16(x) for name, x in random_feed(kernel, low=0.5).items()}
        combinations = selector.combinations(kernel)
        random.Random(seed).shuffle(combinations)
        for types, layouts in combinations[:most]:
            # The same kernel in those types, but dense, is what the reference takes.
            dense = selector.described_as(kernel, types, dict.fromkeys(layouts, "ND"))
            expected = reference.evaluate(dense, feed)
            session = session_of(selector.described_as(kernel, types, layouts), device)
            given = {n: tiled(x.astype(types[n]), layouts[n], np.nan) for n, x in feed.items()}
            for name, y in run(session, given).items():
                value, bound = (tiled(np.float64(x), layouts[name]) for x in expected[name])
                assert (y.dtype, y.shape) == (types[name], value.shape)
                assert np.all(reference.distance(reference.widened(y), value) <= bound), seed
            count += 1
    assert count > 2 * seeds


def test_choices_that_no_port_shows_are_not_tried():
    """Brute force would try 4^300 layouts for the dead ops, and find the conflict after each."""
    k = Kernel()
    for _ in range(300):
        k.Neg(k.constant(1.0))
    y = k.MatMul(k.input([16, 16]), k.input([16, 16]))
    assert json.loads(formats(k.info(y)).stdout)["output0"]["format"] == f"{NZ},{NZ}"
    said = formats(k.info(k.Reshape(y, shape=[-1]))).stderr
    assert "op 301 (Reshape)" in said
    assert f"takes (ND), but the ops before it leave 't300' as {NZ}" in said


def test_an_input_that_no_op_reads_stays_as_it_is():
    k = Kernel()
    k.input([16, 16], "float16")
    k.Reshape(k.input([4]), shape=[2, 2])
    idle = json.loads(formats(k.info()).stdout)["input0"]
    assert (idle["dtype"], idle["format"]) == ("float16,float16", "ND,ND")


REFUSED = {
    "over 4194304 entries": lambda k: [k.Neg(k.input([4])) for _ in range(3000)],
    "op 0 (BatchMatMul):\n  it is offered only on a 910B": lambda k: k.BatchMatMul(
        *[k.input([2, 4, 4])] * 2
    ),
    "op 1 (IsNan):\n  the selector offers no layouts": lambda k: k.IsNan(
        k.Neg(k.input([4])), dtype="bool"
    ),
}


@pytest.mark.parametrize("words", REFUSED)
def test_kernels_that_have_no_answer(words):
    k = Kernel()
    REFUSED[words](k)
    result = formats(k.info())
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
