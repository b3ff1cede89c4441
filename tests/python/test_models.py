"""Whole models match ONNX Runtime, on generated kernels alone."""

import numpy as np
import onnxruntime
import pytest

import graft
from cases import ZOO
from engines import read_inputs
from helpers import EXPORTED, assert_close


def assert_matches(session, rival, inputs):
    for actual, expected in zip(session.run(None, inputs), rival.run(None, inputs), strict=True):
        assert_close(actual, expected)
    report = session.explain()
    assert {step["provider"] for step in report["steps"]} == {"generated"}
    assert report["fallbacks"] == []


def sentences(batch, length):
    """Random tokens. Each row has more padding than the one before."""
    random = np.random.default_rng(length)
    return {
        "input_ids": random.integers(30522, size=(batch, length)),
        "attention_mask": (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int64),
        "token_type_ids": random.integers(2, size=(batch, length)),
    }


def test_minilm_compiles_once_for_every_size(minilm, tmp_path):
    session, rival = graft.Session(minilm, cache_dir=tmp_path), onnxruntime.InferenceSession(minilm)
    assert_matches(session, rival, sentences(2, 19))
    compiled = session.stats()["kernels_compiled"]
    assert compiled > 0
    for size in [(3, 7), (5, 33), (2, 384)]:
        assert_matches(session, rival, sentences(*size))
        assert session.stats()["kernels_compiled"] == compiled, size
    for size in [(1, 1), (1, 512)]:
        assert_matches(session, rival, sentences(*size))


@pytest.mark.slow
@pytest.mark.parametrize("name", ZOO)
def test_benchmark_model(name):
    model = EXPORTED / f"{name}.onnx"
    assert_matches(graft.Session(model), onnxruntime.InferenceSession(model), read_inputs(model))
