"""The opencl device, on whatever platform is installed, and under Oclgrind."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import fashion
import graft
from cases import ZOO
from gpus import check_small_model, check_zoo_model, conformance, tokens_from
from helpers import CLASSIFIER, GRAFT, ROOT, assert_close, classify, normal
from language_models import write_llama
from op_page import engine_ops
from small_zoo import SMALL_ZOO, cnn


def entry(**variables):
    listing = subprocess.check_output([GRAFT, "devices", "--json"], env=os.environ | variables)
    return next(device for device in json.loads(listing) if device["name"] == "opencl")


@pytest.fixture(scope="module")
def platform():
    if problem := entry()["problem"]:
        pytest.skip(problem)


pytestmark = pytest.mark.usefixtures("platform")
SHAPES = pytest.mark.parametrize("shape", ["cpu", "gpu"])


def test_without_a_platform_the_list_says_why(tmp_path):
    assert "pocl-opencl-icd" in entry(OCL_ICD_VENDORS=str(tmp_path))["problem"]


@pytest.mark.parametrize("part", ["memory/", "streams/"])
def test_memory_and_queues_conform(part):
    assert len(conformance("opencl", "--filter", part)["passed"]) >= 7


def test_a_small_model():
    check_small_model(cnn, {"device": "opencl"})


def test_binaries_are_cached(tmp_path):
    x = normal(5, 4)
    for is_cold in (True, False):
        session = graft.Session(CLASSIFIER, device="opencl", fallback="error", cache_dir=tmp_path)
        assert_close(session.run(None, {"x": x})[0], classify(x))
        assert (session.stats()["kernels_compiled"] > 0) == is_cold


def test_a_build_error_shows_the_log_and_falls_back():
    x, broken = normal(5, 4), {"opencl.build_options": "-Dget_group_id=no_such_call"}
    session = graft.Session(CLASSIFIER, device="opencl", fallback="allow", **broken)
    assert_close(session.run(None, {"x": x})[0], classify(x))
    reasons = [fallback["reason"] for fallback in session.explain()["fallbacks"]]
    assert reasons and all("no_such_call" in r for r in reasons)
    assert not any("mixed_fp16" in reason for reason in reasons)


def under_oclgrind(tests, options=""):
    """What it reports. It stands in for every platform."""
    if not shutil.which("oclgrind"):
        pytest.skip("Oclgrind is not installed")
    command = ["oclgrind", "--data-races", "--uniform-writes", "--check-api"]
    command += [ROOT / "build/bin/graft_tests", f"--gtest_filter=Groups/Templates.{tests}"]
    # It lacks the intrinsic that LLVM leaves where it inlines a function with `restrict`.
    variables = {"GRAFT_TEST_SEEDS": "1", "OCLGRIND_BUILD_OPTIONS": f"-Drestrict= {options}"}
    variables["GRAFT_CACHE"] = "off"  # Its key does not have those options.
    variables["GRAFT_TEST_THREADS"] = "1"  # It crashes if two programs are loaded at once.
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert "[ RUN      ]" in result.stdout and "SKIPPED" not in result.stdout
    return result.returncode, result.stderr


@pytest.mark.slow
@SHAPES
def test_every_template_is_clean_under_oclgrind(shape):
    assert under_oclgrind(f"*/opencl_{shape}") == (0, "")


@pytest.mark.slow
def test_oclgrind_sees_a_missing_barrier():
    _, log = under_oclgrind("Scan/opencl_gpu", "-Dbarrier=mem_fence")
    assert "data race" in log


@pytest.mark.slow
def test_all_of_conform():
    cases = conformance("opencl")
    passed, refused = (
        {re.split("[/.]", name)[1] for name in cases[result] if name.startswith("generated/")}
        for result in ("passed", "unsupported")
    )
    # A composite that is refused runs as its parts.
    assert refused - set(engine_ops()["composite"]) == {"suppress"}
    assert {"matmul", "conv", "attention", "paged_attention", "sort"} < passed


@pytest.mark.slow
@SHAPES
@pytest.mark.parametrize("build", SMALL_ZOO)
def test_small_models(build, shape):
    check_small_model(build, {"device": "opencl", "opencl.shape": shape})


@pytest.mark.slow
@pytest.mark.parametrize("name", ZOO)
def test_benchmark_model(name):
    check_zoo_model(name, {"device": "opencl"})


@pytest.mark.slow
def test_it_trains_like_the_cpu(tmp_path):
    """Training magnifies rounding: two free runs on the cpu, with and without Winograd, drift 7%
    apart. So the cpu repeats each step from the weights that OpenCL began it with."""
    if not fashion.DATA.exists():
        pytest.skip("the package dataset-fashion-mnist is not installed")
    images, labels = fashion.read("t10k")
    how = {"optimizer": graft.optim.SGD(0.02), "fallback": "error"}
    ours, cpu = (
        graft.Trainer(fashion.cnn, fashion.untrained(), device=device, **how)
        for device in ("opencl", "cpu")
    )

    def weights(trainer):
        return np.concatenate([w.ravel() for _, w in sorted(trainer.parameters().items())])

    losses = []
    for first in range(0, 3200, 32):
        batch = {"image": images[first : first + 32]}, labels[first : first + 32].astype(np.int64)
        ours.save(tmp_path)
        cpu.load(tmp_path)
        before = weights(cpu)
        losses.append(ours.step(*batch))
        assert losses[-1] == pytest.approx(cpu.step(*batch), rel=1e-5)
        # A ReLU whose operand rounds to the other side of 0 changes a small part of an update.
        after = weights(cpu)
        assert np.linalg.norm(weights(ours) - after) < 1e-2 * np.linalg.norm(after - before)
    assert np.mean(losses[-10:]) < losses[0] / 2


@pytest.mark.slow
def test_it_generates_the_tokens_of_the_cpu(tmp_path):
    folder = write_llama(tmp_path)
    assert tokens_from(folder, {"device": "opencl"}) == tokens_from(folder, {})
