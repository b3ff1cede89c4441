"""The `graft` command: its flags, its results and its exit statuses."""

import json
import os
import resource

import numpy as np
import pytest

import graft
from helpers import assert_close, classify, normal

PAIR = """pair (int64[batch, seq] ids, float[batch, seq, 2] x)
              => (int64[batch, seq] same_ids, float[batch, seq, 2] same_x) {
    same_ids = Identity(ids)
    same_x = Identity(x)
}"""


def test_version_and_help(cli):
    assert cli("--version").stdout == f"graft {graft.__version__}\n"
    assert "bench" in cli("--help").stdout
    assert "--shape" in cli("run", "--help").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "model.onnx -i in.npz -o out.npz",
        "model.onnx -i x=x.npy -o out.npz",
        "model.onnx -i x.npy -o out.npz",
        "model.onnx -i lr=0.1.npz -o out.npz",
        "-i in.npz model.onnx --output=out.npz --device ref --threads 1 --set fallback=error",
    ],
)
def test_run_saves_outputs(cli, classifier, tmp_path, arguments):
    x = normal(5, 4)
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "in.npz", x=x)
    np.savez(tmp_path / "lr=0.1.npz", x=x)
    result = cli("run", *arguments.split())
    assert (result.stdout, result.stderr) == ("", "")
    assert_close(np.load(tmp_path / "out.npz")["logits"], classify(x))


def test_run_summarises_outputs(cli, write_model, tmp_path):
    np.save(tmp_path / "ids.npy", np.array([[2**62, -1, 0, 5, 7]]))
    np.save(tmp_path / "x.npy", np.array([np.nan, *range(9)], np.float32).reshape(1, 5, 2))
    assert cli("run", write_model(PAIR), "-i", "ids=ids.npy", "x=x.npy").stdout.splitlines() == [
        f"same_ids  i64[1,5]    {2**62} -1 0 5 7",
        "same_x    f32[1,5,2]  min 0, mean 4, max 8, 1 NaN",
    ]


@pytest.mark.parametrize(
    ("arguments", "shape", "defaulted"),
    [
        ("", (1, 32, 2), True),
        ("--shape ids=3x7", (3, 7, 2), False),
        ("--shape x=3,7,2", (3, 7, 2), False),
        ("--shape ids=0x7 x=0x7x2", (0, 7, 2), False),
        ("-i ids=ids.npy", (2, 5, 2), False),
    ],
)
def test_generated_inputs_share_named_axes(cli, write_model, tmp_path, arguments, shape, defaulted):
    np.save(tmp_path / "ids.npy", np.ones((2, 5), np.int64))
    said = cli("run", write_model(PAIR), *arguments.split(), "-o", "out.npz").stderr
    assert "generated from seed 0" in said
    assert f"x f32[{','.join(map(str, shape))}]" in said
    assert ("varying sizes default" in said) == defaulted
    outputs = np.load(tmp_path / "out.npz")
    assert (outputs["same_ids"].shape, outputs["same_x"].shape) == (shape[:2], shape)


def test_generated_inputs_follow_the_seed(cli, write_model, tmp_path):
    def generate(seed):
        cli("run", write_model(PAIR), "--shape", "ids=3x2000", "--seed", seed, "-o", "out.npz")
        return dict(np.load(tmp_path / "out.npz"))

    first, again, other = generate(1), generate(1), generate(2)
    assert set(first["same_ids"].flat) == {0, 1}
    assert -1 <= first["same_x"].min() < -0.99 and 0.99 < first["same_x"].max() < 1
    assert np.array_equal(first["same_x"], again["same_x"])
    assert not np.array_equal(first["same_x"], other["same_x"])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("", ["no command", "bench"]),
        ("rnu model.onnx", ["'rnu'", "run"]),
        ("run", ["MODEL", "graft run --help"]),
        ("run model.onnx --frobnicate", ["--frobnicate"]),
        ("run model.onnx --threads 0", ["threads", "'0'"]),
        ("run model.onnx --device cpv", ["cpv", "cpu"]),
        ("run model.onnx --set threads", ["OPTION=VALUE"]),
        ("run model.onnx --set thread=2", ["did you mean 'threads'"]),
        ("run model.onnx --set cpu.nonsense=2", ["cpu.nonsense"]),
        ("options --set cpu.nonsense=2", ["cpu.nonsense"]),
        ("bench model.onnx --runs -1", ["--runs"]),
        ("run absent.onnx", ["absent.onnx", "No such file"]),
        ("run truncated.onnx", ["truncated.onnx", "truncated"]),
        ("run unknown.onnx", ["Frobnicate"]),
        ("run .", ["folder"]),
        ("run model.onnx -i absent.npz", ["absent.npz", "No such file"]),
        ("run model.onnx -i xx=x.npy", ["'xx'", "x"]),
        ("run model.onnx -i x=doubles.npy", ["'x'", "f64", "f32"]),
        ("run model.onnx -i x=wide.npy", ["'x'", "5", "4"]),
        ("run model.onnx -i x=x.npy -i x=x.npy", ["twice"]),
        ("run model.onnx -i x=x.npy --shape x=3x4", ["already has the shape [2,4]"]),
        ("run model.onnx --shape y=1x4", ["'y'"]),
        ("run model.onnx --shape x=1x", ["not a size"]),
        ("run model.onnx --shape x=-1x4", ["'-1'"]),
        ("run model.onnx --shape x=1x99999999999999999999", ["not a size"]),
        ("run model.onnx --shape x=1000000000000x4", ["GiB"]),
        ("run model.onnx --shape x=4", ["'x'"]),
        ("run pair.onnx -i x.npy", ["NAME=FILE.npy"]),
        ("run pair.onnx -o out.npy", ["2 outputs"]),
        ("run model.onnx -o absent/out.npz", ["cannot write", "absent/out.npz"]),
        ("run model.onnx -o ./model.onnx", ["overwrite"]),
        ("run model.onnx -i x=x.npy -o x.npy", ["overwrite"]),
    ],
)
def test_bad_input_gives_status_2_and_the_cause(
    cli, classifier, write_model, tmp_path, arguments, said
):
    (tmp_path / "truncated.onnx").write_bytes(classifier.read_bytes()[:500])
    write_model("g (float[2] x) => (float[2] y) { y = Frobnicate(x) }", "unknown.onnx")
    write_model(PAIR, "pair.onnx")
    np.save(tmp_path / "x.npy", normal(2, 4))
    np.save(tmp_path / "wide.npy", normal(2, 5))
    np.save(tmp_path / "doubles.npy", np.zeros((2, 4)))
    result = cli(*arguments.split(), status=2)
    assert result.stdout == ""
    assert [words for words in said if words not in result.stderr] == [], result.stderr


def test_an_empty_value_is_not_an_absent_flag(cli, classifier):
    assert "empty" in cli("run", classifier, "-o", "", status=2).stderr


def test_a_failed_write_keeps_the_old_output(cli, classifier, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    (tmp_path / "out.npz").write_text("old")
    arguments = ["run", classifier, "--shape", "x=100000x4", "-o", "out.npz"]
    assert "too large" in cli(*arguments, status=1, preexec_fn=limit_files).stderr
    assert (tmp_path / "out.npz").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "out.npz"]


def test_running_out_of_memory_gives_status_1(cli, classifier):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 29, 1 << 29))

    result = cli("run", classifier, "--shape", "x=40000000x4", status=1, preexec_fn=limit_memory)
    assert "out of host memory" in result.stderr


def test_a_full_or_closed_stdout_gives_status_1(cli):
    with open("/dev/full", "w") as full:
        assert "No space" in cli("options", status=1, stdout=full).stderr
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed:
        assert "Broken pipe" in cli("options", status=1, stdout=closed).stderr


def test_bench(cli, classifier):
    report = json.loads(cli("bench", classifier, "--json", "--runs", 7, "--threads", 1).stdout)
    assert (report["runs"], report["threads"], report["device"]) == (7, 1, "cpu")
    assert 0 < report["min_ms"] <= report["median_ms"]
    assert min(report["load_ms"], report["first_run_ms"], report["peak_memory_bytes"]) > 0
    assert "median" in cli("bench", classifier).stdout


def test_devices(cli):
    devices = {device["name"]: device for device in json.loads(cli("devices", "--json").stdout)}
    assert devices["ref"]["available"] and devices["cpu"]["available"]
    assert "generated" in [provider["kind"] for provider in devices["cpu"]["providers"]]
    assert {line.split()[0] for line in cli("devices").stdout.splitlines()} >= {"cpu", "ref"}


def test_options(cli):
    options = {option["name"]: option for option in json.loads(cli("options", "--json").stdout)}
    assert options["fallback"]["choices"] == ["warn", "allow", "error"]
    assert options["threads"]["variable"] == "GRAFT_THREADS"
    assert int(options["threads"]["value"]) >= 1
    assert "fallback=error" in cli("options", "--set", "fallback=error").stdout
