"""`graft new-device`, and the three plugins that it writes."""

import json
import os
import resource
import subprocess

import numpy as np
import pytest

import graft
from cases import ZOO
from engines import read_inputs
from helpers import CLASSIFIER, EXPORTED, GRAFT, ROOT, assert_close, classify, normal, onnx_bytes
from scaffolds import build, new_plugin
from small_zoo import SMALL_ZOO, assert_matches_onnxruntime, encoder

KINDS = ["generated", "library", "graph"]


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    return {kind: new_plugin(tmp_path_factory.mktemp(kind) / "acme", kind) for kind in KINDS}


def test_the_default_is_short_and_brings_the_abi(plugins):
    folder = plugins["generated"].parents[1]
    assert (folder / "plugin.h").read_text() == (ROOT / "include/graft/plugin.h").read_text()
    own = [path for path in folder.glob("*.[ch]") if path.name != "plugin.h"]
    assert sum(len(path.read_text().splitlines()) for path in own) <= 400


@pytest.mark.parametrize("make", SMALL_ZOO)
def test_the_default_runs_a_model_by_itself(plugins, make):
    model, inputs = make()
    session = graft.Session(model, device=plugins["generated"], fallback="error")
    assert_matches_onnxruntime(session, model, inputs)
    report = session.explain()
    assert {step["device"] for step in report["steps"]} == {"acme"}
    assert report["transfers"] >= len(inputs) + 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ZOO)
def test_the_default_runs_the_zoo(plugins, name):
    model = EXPORTED / f"{name}.onnx"
    session = graft.Session(model, device=plugins["generated"], fallback="error")
    assert_matches_onnxruntime(session, model, read_inputs(model))


def test_the_default_caches_its_kernels(plugins, tmp_path):
    x, compiled = normal(2, 4), []
    for _ in range(2):
        session = graft.Session(CLASSIFIER, device=plugins["generated"], cache_dir=tmp_path)
        assert_close(session.run(None, {"x": x})[0], classify(x))
        compiled.append(session.stats()["kernels_compiled"])
        del session
    assert compiled[0] > 0 and compiled[1] == 0


def test_the_default_reports_a_bad_index(plugins):
    model, inputs = encoder()
    inputs["ids"][1, 2] = 77
    with pytest.raises(graft.Error, match="the index 77 is out of range"):
        graft.Session(model, device=plugins["generated"]).run(None, inputs)


def test_its_option_is_listed_checked_and_obeyed(plugins, cli, classifier):
    device = ["--device", plugins["library"]]
    listed = json.loads(cli("options", "--json", *device).stdout)
    assert "acme.memory_mib" in [option["name"] for option in listed]
    run = ["run", classifier, *device, "--shape", "x=20000x4", "--set"]
    cli(*run, "acme.memory_mib=64")
    assert "acme.memory_mib" in cli(*run, "acme.memory_mib=1", status=1).stderr
    assert "not 'lots'" in cli(*run, "acme.memory_mib=lots", status=2).stderr


@pytest.mark.parametrize("kind", ["library", "graph"])
@pytest.mark.parametrize("make", SMALL_ZOO)
def test_a_starting_point_shares_a_model_with_the_host(plugins, kind, make):
    model, inputs = make()
    session = graft.Session(model, device=plugins[kind], fallback="allow")
    assert_matches_onnxruntime(session, model, inputs)
    report = session.explain()
    assert {step["provider"] for step in report["steps"] if step["device"] == "acme"} == {kind}
    assert all("kernel for" in fallback["reason"] for fallback in report["fallbacks"])
    with pytest.raises(graft.Error, match="'acme' cannot compute"):
        graft.Session(model, device=plugins[kind], fallback="error").run(None, inputs)


@pytest.mark.parametrize(("kind", "steps"), [("library", 4), ("graph", 1)])
def test_a_starting_point_runs_what_it_has_kernels_for(plugins, kind, steps):
    w, b = normal(3, 4, 5, seed=1), normal(5, seed=2)
    model = onnx_bytes(
        """g (float[n, 8] x) => (float[n, 3, 2, 5] y) {
            matrices = Reshape(x, shape)
            products = MatMul(matrices, w)
            sums = Add(products, b)
            active = Relu(sums)
            y = Mul(active, sums)
        }""",
        w=w,
        b=b,
        shape=np.array([-1, 1, 2, 4]),
    )
    session = graft.Session(model, device=plugins[kind], fallback="error")
    for x in (normal(3, 8), normal(6, 8)):
        sums = x.reshape(-1, 1, 2, 4) @ w + b
        assert_close(session.run(None, {"x": x})[0], np.maximum(sums, 0) * sums)
        assert len(session.explain()["steps"]) == steps


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("deep/er/Chip9/", "Chip9"),
        ("my chip-2.0", "my_chip_2_0"),
        ('a"; * $(b) ${c}\n', "a_b_c"),
        ("芯片", "mychip"),
        (os.fsdecode(b"x\xff"), "x"),
        ("cpu", "my_cpu"),
        ("ref", "my_ref"),
        ("n" * 200, "n" * 40),
    ],
)
def test_the_name_comes_from_the_folder(cli, tmp_path, folder, name):
    result = cli("new-device", folder)
    assert f"libgraft_{name}.so" in result.stdout
    assert ("CMake cannot build" in result.stderr) == (";" in folder)
    assert f'#define DEVICE_NAME "{name}"\n' in (tmp_path / folder / "device.h").read_text()


def test_the_printed_commands_work_from_an_odd_folder(cli, classifier, tmp_path):
    said = cli("new-device", "--kind", "library", "--", "-it's a chip [2]").stdout
    lines = [x for x in said.splitlines() if x.startswith("  ") and "conform" not in x]
    script = "\n".join(lines).replace("MODEL.onnx", "model.onnx")
    path = {"PATH": f"{GRAFT.parent}:{os.environ['PATH']}"}
    printed = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=os.environ | path)
    assert b"logits" in printed


def test_the_working_folder_may_be_the_one(cli, tmp_path):
    cli("new-device", ".")
    assert (tmp_path / "device.c").exists()


def test_no_file_is_lost(cli, tmp_path):
    (tmp_path / "full").mkdir()
    for path in ("full/device.c", "file"):
        (tmp_path / path).write_text("mine")
    assert "not empty" in cli("new-device", "full", status=2).stderr
    assert "not a folder" in cli("new-device", "file", status=2).stderr
    assert "cannot use the folder" in cli("new-device", "file/below", status=2).stderr
    assert "did you mean 'graph'" in cli("new-device", "new", "--kind", "grahp", status=2).stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["device.c", "file", "full"]
    assert (tmp_path / "full/device.c").read_text() == (tmp_path / "file").read_text() == "mine"


def test_a_failed_write_leaves_the_folder_empty(cli, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert "cannot write" in cli("new-device", "new", status=1, preexec_fn=limit).stderr
    assert list((tmp_path / "new").iterdir()) == []


@pytest.mark.parametrize("name", ["cpu", "ref"])
def test_a_plugin_cannot_pose_as_the_host(cli, classifier, tmp_path, name):
    cli("new-device", "acme", "--kind", "library")
    header = tmp_path / "acme" / "device.h"
    header.write_text(header.read_text().replace('"acme"', f'"{name}"'))
    said = cli("run", classifier, "--device", build(tmp_path / "acme"), status=2).stderr
    assert f"calls itself '{name}'" in said
