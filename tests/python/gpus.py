"""What the tests of the devices with work-groups share."""

import json
import subprocess

import numpy as np
import onnxruntime

import graft
from engines import read_inputs
from helpers import EXPORTED, GRAFT
from language_models import random_tokens
from small_zoo import assert_matches_onnxruntime


def conformance(device, *arguments, **how):
    """The names of the cases by their result. None has failed."""
    command = [GRAFT, "conform", "--json", "--device", device, *arguments]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, **how).stdout)
    assert [case for case in report["cases"] if case["result"] == "failed"] == []
    return {
        result: {case["name"] for case in report["cases"] if case["result"] == result}
        for result in ("passed", "unsupported")
    }


def check_small_model(build, options):
    model, inputs = build()
    session = graft.Session(model, fallback="error", **options)
    for _ in range(4):
        assert_matches_onnxruntime(session, model, inputs)
    return session.explain()


def check_zoo_model(name, options):
    path = EXPORTED / f"{name}.onnx"
    inputs = read_inputs(path)
    actual = graft.Session(path, fallback="error", **options).run(None, inputs)
    for ours, theirs in zip(
        actual, onnxruntime.InferenceSession(path).run(None, inputs), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3 * np.abs(theirs).max())


def tokens_from(folder, options):
    generator = graft.Generator(folder, fallback="error", cache_tokens=512, **options)
    return generator.generate([random_tokens(n) for n in (3, 16, 37)], 12)
