"""The benchmark counts work rightly, notices wrong outputs, and reports every figure."""

import json
import subprocess
import sys

import numpy as np
import pytest

import scaling
from engines import OPENERS, relative_error
from helpers import ROOT, normal, onnx_bytes
from work import Work, count_work


def test_work_is_counted_from_the_graph(tmp_path):
    weights = {
        "table": normal(70_000, 4),
        "filters": normal(6, 2, 3, 3),
        "wide": normal(5, 60_000),
        "dense": normal(7, 150),
    }
    graph = """g (float[n, 4, 10, 10] image, int64[3] ids) => (float[n, 7] y, float[3, 4] rows,
                                                              float[n, 6, 5, 60000] z) {
        rows = Gather(table, ids)
        maps = Conv<group = 2, strides = [2, 2], pads = [1, 1, 1, 1]>(image, filters)
        z = MatMul(maps, wide)
        flat = Flatten(maps)
        y = Gemm<transB = 1>(flat, dense)
    }"""
    (tmp_path / "model.onnx").write_bytes(onnx_bytes(graph, **weights))
    inputs = {"image": normal(2, 4, 10, 10), "ids": np.arange(3)}
    assert count_work(tmp_path / "model.onnx", inputs) == Work(
        flops=2 * (2 * 6 * 5 * 5 * 18 + 2 * 6 * 5 * 60_000 * 5 + 2 * 7 * 150),
        weight_bytes=sum(weights[name].nbytes for name in ("filters", "wide", "dense")),
    )


@pytest.mark.parametrize(
    ("actual", "error"),
    [([2, -4], 0), ([3, -4], 0.25), ([np.nan, -4], np.inf), ([[2, -4]], np.inf)],
)
def test_error_is_relative_to_the_largest_value(actual, error):
    right = np.array([2.0, -4.0])
    assert relative_error([right, np.array(actual, float)], [right, right]) == error


def compare(folder, *arguments):
    np.savez(folder / "model.in.npz", x=normal(8, 4))
    command = [sys.executable, ROOT / "bench" / "compare.py", "--models", folder, "--rounds", "2"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=300)


def test_the_report_has_every_figure(classifier, tmp_path):
    result = compare(tmp_path, "--json", tmp_path / "report.json")
    assert result.returncode == 0, result.stderr
    for words in ("speed ratio", "geometric mean", "share of limit", "peak memory", "FMA peak"):
        assert words in result.stdout
    (model,) = json.loads((tmp_path / "report.json").read_text())["models"]
    assert model["work"] == {"flops": 2 * 8 * 48 * (4 + 3), "weight_bytes": 4 * 48 * (4 + 3)}
    assert model["startups"].keys() == {"graft_cold", "graft_warm", "onnxruntime"}


def test_a_failing_model_fails_the_benchmark(classifier, tmp_path):
    result = compare(tmp_path, "--set", "device=absent")
    assert result.returncode == 1 and "absent" in result.stderr


@pytest.mark.parametrize("kind", scaling.GRAPHS)
def test_the_long_graphs_give_the_right_answers(tmp_path, kind):
    scaling.write_model(kind, 300, tmp_path / "model.onnx")
    inputs = {"x": normal(3, scaling.WIDTH)}
    ours, theirs = (
        opener()(tmp_path / "model.onnx", {"threads": "1"}).run(None, inputs)
        for opener in OPENERS.values()
    )
    assert relative_error(ours, theirs) < 1e-4


@pytest.mark.slow
def test_compiling_scales_linearly():
    subprocess.check_call(
        [sys.executable, ROOT / "bench" / "scaling.py", "--nodes", "5000", "50000"]
    )


def test_the_providers_are_compared(classifier, tmp_path):
    np.savez(tmp_path / "model.in.npz", x=normal(8, 4))
    script = ROOT / "bench" / "providers.py"
    command = [sys.executable, script, "--models", tmp_path, "--rounds", "1"]
    report = subprocess.check_output(command, text=True, timeout=300)
    assert "| model | " in report and " 2 of 3 " in report and "microseconds" in report
