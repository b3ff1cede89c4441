"""`graft bench --kernels` counts the work of each kernel, and says where its limits come from."""

import json

import numpy as np
import pytest

from helpers import normal, onnx_bytes


@pytest.fixture
def profile(cli, tmp_path):
    def run(model, *arguments):
        (tmp_path / "timed.onnx").write_bytes(model)
        result = cli("bench", "timed.onnx", "--kernels", "--json", "--runs", 3, *arguments)
        return json.loads(result.stdout) | {"said": result.stderr}

    return run


# It keeps the probes from running, which would take a second.
DECLARED = ["--set", "memory_limit=64MiB"]

PRODUCT = onnx_bytes(
    "g (float[n, 32] x) => (float[n, 48] y) { [dense] p = MatMul(x, w) [act] y = Relu(p) }",
    w=normal(32, 48),
)
NEGATION = onnx_bytes("g (float[32] x) => (float[32] y) { y = Neg(x) }")


@pytest.mark.parametrize(
    ("graph", "weights", "flops", "floats"),
    [
        pytest.param(
            "(float[1, 8, 9, 9] x) => (float[1, 16, 7, 7] y) { y = Conv<group = 2>(x, w) }",
            {"w": normal(16, 4, 3, 3)},
            2 * 16 * 49 * 36,
            None,
            id="convolution",
        ),
        pytest.param(
            "(int32[5] x) => (float[5, 64] y) { y = Gather(w, x) }",
            {"w": normal(1000, 64)},
            0,
            5 + 2 * 5 * 64,
            id="a gather reads its rows",
        ),
        pytest.param(
            "(float[100, 8] x) => (float[10, 8] y) { s = Slice(x, start, end) y = Exp(s) }",
            {"start": np.array([20]), "end": np.array([30])},
            0,
            2 * 10 * 8,
            id="a slice reads its part",
        ),
        pytest.param(
            """(float[2, 5, 16] q, float[2, 16, 7] k, float[2, 7, 16] v) => (float[2, 5, 16] y)
               { s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) }""",
            {},
            2 * (2 * 2 * 5 * 7 * 16),
            None,
            id="attention",
        ),
        pytest.param(
            """(float[6, 2, 8] x) => (float[6, 1, 2, 16] y)
               { y = LSTM<hidden_size = 16>(x, w, r) }""",
            {"w": normal(1, 64, 8), "r": normal(1, 64, 16)},
            2 * 6 * 2 * 64 * (8 + 16),
            None,
            id="recurrent",
        ),
    ],
)
def test_work_is_counted(profile, graph, weights, flops, floats):
    report = profile(onnx_bytes("g " + graph, **weights), *DECLARED)
    assert report["total"]["flops"] == flops
    assert floats is None or report["kernels"][-1]["bytes"] == 4 * floats


def test_a_kernel_is_set_against_measured_limits(profile):
    report = profile(PRODUCT, "--shape", "x=10x32")
    (kernel,), (limits,) = report["kernels"], report["limits"]
    assert (kernel["origins"], kernel["outputs"]) == (["dense", "act"], ["f32[10,48]"])
    assert (kernel["flops"], kernel["bytes"]) == (2 * 10 * 32 * 48, 4 * (320 + 32 * 48 + 480))
    assert kernel["gflops"] == pytest.approx(kernel["flops"] / kernel["ms"] / 1e6)
    assert (limits["device"], limits["source"]) == ("cpu", "measured")
    shares = [kernel[rate] / limits[rate] for rate in ("gflops", "gb_per_s")]
    assert kernel["share"] == pytest.approx(max(shares))
    assert kernel["bound"] == ("arithmetic" if shares[0] > shares[1] else "memory")


@pytest.mark.parametrize(
    ("arguments", "source", "warns"),
    [
        ("--device simnpu --set simnpu.generated=off", "declared", False),
        ("--device simnpu --set simnpu.memory=64M", "declared", True),
        ("--device ref", "unknown", False),
    ],
)
def test_limits_that_are_not_measured_say_so(profile, arguments, source, warns):
    report = profile(NEGATION, *arguments.split(), "--set", "fallback=error")
    assert [limits["source"] for limits in report["limits"]] == [source]
    assert (report["total"]["share"] is None) == (source == "unknown")
    assert ("cannot measure" in report["said"]) == warns


def test_each_step_on_a_stream_is_waited_for(profile):
    """The streams pause before each step. Time that no step is charged would lie between them."""
    options = ["simnpu.delay=40000", "simnpu.generated=off", "fallback=error"]
    report = profile(NEGATION, "--device", "simnpu", *(f"--set={option}" for option in options))
    first, *_, last = (row for row in report["kernels"] if row["ops"] != ["copy"])
    assert (first["ops"], first["bytes"], first["share"]) == (["upload"], 4 * 32, None)
    assert (last["ops"], last["bytes"]) == (["download"], 4 * 32)
    assert report["total"]["ms"] > report["total"]["between_ms"]


def test_every_iteration_of_a_loop_counts(profile, tmp_path):
    model = onnx_bytes(
        """g (int64 n, float[4, 32] x) => (float[4, 32] y) {
            y = Loop(n, "", x) <body = step (int64 i, bool c, float[4, 32] s)
                => (bool d, float[4, 32] t) { d = Identity(c) t = MatMul(s, w) }>
        }""",
        w=normal(32, 32),
    )
    np.save(tmp_path / "n.npy", np.array(100))
    report = profile(model, "-i", "n=n.npy", *DECLARED)
    products = [kernel for kernel in report["kernels"] if "matmul" in kernel["ops"]]
    assert len(products) < 10 and sum(kernel["calls"] for kernel in products) == 100
    assert report["total"]["flops"] == 100 * 2 * 4 * 32 * 32


def test_the_table_has_the_longest_first(cli, classifier):
    lines = cli("bench", classifier, "--kernels", "--runs", 3, *DECLARED).stdout.splitlines()
    times = [float(line.split()[0]) for line in lines if "cpu/generated" in line]
    (total,) = (float(line.split()[0]) for line in lines if line.endswith("total"))
    assert len(times) == 2 and times == sorted(times, reverse=True)
    assert total == pytest.approx(sum(times), abs=0.002)
    assert lines[-1].startswith("limits of cpu") and lines[-1].endswith("declared")


def test_the_summary_names_copies_within_the_host(cli, write_model, tmp_path):
    model = write_model("g (float[4] x) => (float[4] y) { y = Identity(x) }")
    cli("run", model, "--set", "profile=on")
    assert "\n(copies),,1," in (tmp_path / "graft-debug/rank0/summary.csv").read_text()
