"""The benchmark counts work rightly, notices wrong outputs, and reports every figure."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

import scaling
from accuracy import AsQuantised, Exact, Rounded
from cases import STAMP, Case, find_cases, in_bf16, standard_cases
from engines import OPENERS, relative_error
from helpers import EXPORTED, GRAFT, ROOT, normal, onnx_bytes
from job import Job, Startup
from measure import Settings, measure
from plot import svg
from report import markdown
from results import Result, Timing, load, mean_ratio, save
from startup import launch_compiled
from work import Work, count_work
from worker import EngineFailed, Worker, is_installed

PEER_PYTHON = ROOT / ".venv-export" / "bin" / "python"


def needs(package):
    if not is_installed(package, PEER_PYTHON):
        pytest.skip(f"{package} is not in .venv-export; `make bench` installs it")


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


def test_work_includes_recurrent_layers_and_transposed_convolutions(tmp_path):
    weights = {"filters": normal(4, 6, 2, 2), "w": normal(2, 28, 5), "r": normal(2, 28, 7)}
    graph = """g (float[1, 4, 3, 3] image, float[9, 3, 5] frames)
              => (float[1, 6, 6, 6] larger, float[9, 2, 3, 7] states) {
        larger = ConvTranspose<strides = [2, 2]>(image, filters)
        states = LSTM<hidden_size = 7, direction = "bidirectional">(frames, w, r)
    }"""
    (tmp_path / "model.onnx").write_bytes(onnx_bytes(graph, **weights))
    inputs = {"image": normal(1, 4, 3, 3), "frames": normal(9, 3, 5)}
    flops = 2 * (6 * 6 * 6 * 4 + 9 * 3 * 2 * 28 * (5 + 7))
    assert count_work(tmp_path / "model.onnx", inputs).flops == flops


@pytest.mark.parametrize(
    ("actual", "error"),
    [([2, -4], 0), ([3, -4], 0.25), ([np.nan, -4], np.inf), ([[2, -4]], np.inf)],
)
def test_error_is_relative_to_the_largest_value(actual, error):
    right = np.array([2.0, -4.0])
    assert relative_error([right, np.array(actual, float)], [right, right]) == error


@pytest.mark.parametrize(
    ("check", "their_noise", "our_noise", "passes"),
    [
        (Exact(), 0, 1e-5, True),
        (Exact(), 0, 1e-3, False),
        (Rounded(0.05), 0, 0.04, True),
        (Rounded(0.05), 0, 0.06, False),
        (Rounded(0.05), 0, np.nan, False),
        (AsQuantised(), 0.03, 0.03, True),
        (AsQuantised(), 0.03, 0.045, False),
        (AsQuantised(), 0.9, 0.9, False),
    ],
)
def test_checks_tell_rounding_from_faults(tmp_path, check, their_noise, our_noise, passes):
    exact = normal(1000)
    np.savez(tmp_path / "model.exact.npz", exact)
    theirs, ours = exact + their_noise * normal(1000, seed=1), our_noise * normal(1000, seed=2)
    error_of, bound = check.standard(tmp_path / "model.onnx", [theirs])
    assert (error_of([exact + ours]) <= bound) == passes


def test_only_an_exported_folder_has_suites_and_pytorch_peers(tmp_path):
    for name in ("resnet50.onnx", "resnet50.in.npz", "no_inputs.onnx"):
        (tmp_path / name).touch()
    assert find_cases(tmp_path) == [Case("own", "resnet50", peers=("onnxruntime", "openvino"))]
    (tmp_path / STAMP).touch()
    assert [case.name for case in find_cases(tmp_path)] == [
        "resnet50",
        "resnet50_1thread",
        "resnet50_bf16",
    ]


@pytest.mark.parametrize(("has_bf16", "peer"), [(True, "openvino_bf16"), (False, "graft_fp32")])
def test_the_peer_in_bf16_depends_on_the_cpu(has_bf16, peer):
    assert {case.peers for case in standard_cases(has_bf16) if case.suite == "bf16"} == {(peer,)}


def timed(name, suite="zoo", **rounds):
    timings = {engine: Timing("1.0", times, 1e-6) for engine, times in rounds.items()}
    return Result(name, suite, "a CPU", {"threads": "2"}, [], timings, error_bound=1e-4)


WON = timed("won", graft=[1, 2, 1], onnxruntime=[9, 1, 9], openvino=[4, 8, 5])
LOST = timed("lost", graft=[4, 4, 4], onnxruntime=[3, 3, 3], compile=[2, 2, 2])
FAILED = Result("broken", "zoo", "a CPU", {"threads": "2"}, ["graft"])


def test_the_ratio_is_against_the_fastest_peer():
    assert (WON.fastest_peer, WON.speed_ratio) == ("openvino", 4)
    assert (LOST.fastest_peer, LOST.speed_ratio) == ("compile", 0.5)
    assert mean_ratio([WON, LOST]) == pytest.approx(2**0.5)


def test_a_failure_is_shown_and_leaves_no_mean():
    assert mean_ratio([WON, FAILED]) is None
    assert "FAILED" in markdown([FAILED, WON]) and "graft failed" in svg([FAILED, WON])


def test_runs_are_merged(tmp_path):
    first, second = tmp_path / "first.json", tmp_path / "second.json"
    other_suite = replace(WON, name="other", suite="added")
    save([replace(LOST, name="won"), LOST], first)
    save([other_suite, WON], second)
    assert load([first, second]) == [WON, LOST, other_suite]
    command = [sys.executable, ROOT / "bench" / "report.py", first, second, "--plot", "plot.svg"]
    report = subprocess.check_output(command, text=True, cwd=tmp_path)
    assert "### added" in report and " 1.41 " in report
    assert "zoo: geometric mean 1.41" in (tmp_path / "plot.svg").read_text()

    save([replace(other_suite, cpu="another CPU")], second)
    with pytest.raises(ValueError, match="a CPU and another CPU"):
        load([first, second])


def test_the_plot_draws_a_loss_as_long_as_the_same_win():
    doubled = timed("<doubled>", graft=[1], eager=[2])
    bars = ElementTree.fromstring(svg([doubled, LOST])).findall("{*}rect")
    (win, start, length), (loss, x, width) = (
        (bar.get("class"), int(bar.get("x")), int(bar.get("width"))) for bar in bars
    )
    assert (win, loss, x + width, width) == ("win", "loss", start, length)


def test_one_cold_compilation_serves_later_runs(tmp_path):
    job = Job(Path("model.onnx"), {}, {}, tmp_path / "cache")

    def cold_seconds(version):
        def launch(engine, job):
            code = job.inductor_cache / "code"
            startup = Startup(1 if code.exists() else 50 * version, 0)
            code.touch()
            return SimpleNamespace(version=version, startup=startup, close=lambda: None)

        return launch_compiled(job, launch)[1].seconds

    assert [cold_seconds(version) for version in (1, 1, 2)] == [50, 50, 100]
    (job.inductor_cache / "cold.json").unlink()  # As if the run had been interrupted.
    assert cold_seconds(2) == 100


@pytest.fixture
def folder(classifier, tmp_path):
    np.savez(tmp_path / "model.in.npz", x=normal(8, 4))
    return tmp_path


def compare(folder, *arguments):
    command = [sys.executable, ROOT / "bench" / "compare.py", "--models", folder, "--rounds", "2"]
    command += ["--peers", "onnxruntime", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=900)


def test_the_report_has_every_figure(folder):
    result = compare(folder, "--json", folder / "report.json")
    assert result.returncode == 0, result.stderr
    for words in ("speed ratio", "share of limit", "peak memory", "FMA peak"):
        assert words in result.stdout
    (model,) = json.loads((folder / "report.json").read_text())
    assert model["work"] == {"flops": 2 * 8 * 48 * (4 + 3), "weight_bytes": 4 * 48 * (4 + 3)}
    assert model["startups"].keys() == {"graft_cold", "graft_warm", "onnxruntime"}
    assert markdown(load([folder / "report.json"])) == result.stdout.strip()


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--set", "device=absent"], 1, "absent"),
        (["--set", "precision=bf16"], 1, "graft is WRONG"),
        (["modle"], 2, "it has own, model"),
        (["--peers", "eager"], 1, "none of its peers"),
        (["--peers", "openvino", "--peer-python", "absent"], 2, "has no openvino"),
    ],
)
def test_what_fails_the_benchmark(folder, arguments, status, words):
    result = compare(folder, "--no-load", "--no-limits", *arguments)
    assert result.returncode == status and words in result.stderr


def test_a_file_that_is_no_model_does_not_stop_the_rest(folder):
    (folder / "bad.onnx").write_text("not a model")
    np.savez(folder / "bad.in.npz")
    result = compare(folder, "--no-load", "--no-limits")
    assert result.returncode == 1 and "FAILED" in result.stdout
    assert "times the speed of ORT" in result.stderr


def test_a_worker_that_dies_is_a_failure(folder):
    job = Job(folder / "model.onnx", {"threads": "1"}, {}, folder)
    with pytest.raises(EngineFailed, match="ended with status 1"):
        Worker("openvino", job, Path("/bin/false"))


def test_bf16_is_compared_with_fp32_in_full(folder):
    case = in_bf16("model", has_instructions=False)
    settings = Settings(folder, {"threads": "1"}, 1, PEER_PYTHON, folder, False, False)
    timings = measure(case, settings).timings
    assert timings["graft_fp32"].error < 1e-5 < timings["graft"].error < 0.05


def test_openvino_is_a_peer(folder):
    needs("openvino")
    result = compare(folder, "--peers", "openvino", "--no-load", "--no-limits")
    assert result.returncode == 0 and "times the speed of OpenVINO" in result.stderr


def test_openvino_is_imported_without_its_telemetry(folder):
    needs("openvino")
    script = f"""if True:
        import pathlib, sys, job, openvino_peer
        model = pathlib.Path({str(folder / "model.onnx")!r})
        openvino_peer.prepare(job.Job(model, {{"threads": "1"}}, {{}}, None), "f32").open().run()
        print(*(name for name, module in sys.modules.items() if module))
    """
    modules = subprocess.check_output([PEER_PYTHON, "-c", script], text=True, cwd=ROOT / "bench")
    assert "openvino" in modules.split() and "telemetry" not in modules


@pytest.mark.slow
def test_pytorch_rebuilds_the_exported_network(tmp_path):
    needs("torch")
    if not (EXPORTED / STAMP).exists():
        pytest.skip("a user's own models have no PyTorch peers")
    arguments = ["--peers", "eager,compile", "--inductor-cache", tmp_path, "--no-limits"]
    result = compare(EXPORTED, "minilm", *arguments)
    assert result.returncode == 0, result.stderr
    assert "eager" in result.stdout and "torch.compile, s" in result.stdout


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
@pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is not installed")
@pytest.mark.parametrize("kind", scaling.GRAPHS)
def test_compiling_scales_linearly(cli, tmp_path, kind):
    """In instructions: the time for each node also doubles once a graph outgrows the caches."""
    command = ["bench", "m.onnx", "--json", "--runs=1", "--threads=1", "--set=cpu.isa=portable"]
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=counts"]

    def for_each_node(nodes):
        scaling.write_model(kind, nodes, tmp_path / "m.onnx")
        memory = json.loads(cli(*command).stdout)["peak_memory_bytes"]
        subprocess.run([*counter, GRAFT, *command], cwd=tmp_path, check=True, capture_output=True)
        instructions = int((tmp_path / "counts").read_text().rpartition("summary:")[2])
        return np.array([instructions, memory]) / nodes

    growth = for_each_node(50000) / for_each_node(5000)
    print(growth)
    assert max(growth) <= scaling.MOST_GROWTH


def test_the_providers_are_compared(classifier, tmp_path):
    np.savez(tmp_path / "model.in.npz", x=normal(8, 4))
    script = ROOT / "bench" / "providers.py"
    command = [sys.executable, script, "--models", tmp_path, "--rounds", "1"]
    report = subprocess.check_output(command, text=True, timeout=300)
    assert "| model | " in report and " 2 of 3 " in report and "microseconds" in report
