"""A command that is killed at each of its writes in turn leaves nothing to be misread."""

import itertools
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import graft
from helpers import GRAFT, assert_close, classify, normal
from trainable import assert_identical, batch, mlp


@pytest.fixture(scope="module")
def killer(tmp_path_factory):
    library = tmp_path_factory.mktemp("killer") / "killer.so"
    source = Path(__file__).with_name("killer.c")
    subprocess.check_call(["cc", "-shared", "-fPIC", source, "-o", library])
    return library


@pytest.fixture
def killings(killer, tmp_path):
    """Yields after each killing. `out` is as it was before each, and is complete at the end."""

    def kill(command):
        out, before = tmp_path / "out", tmp_path / "before"
        out.mkdir(exist_ok=True)
        shutil.copytree(out, before)
        (tmp_path / "tmp").mkdir()
        for moment in itertools.count(1):
            shutil.rmtree(out)
            shutil.copytree(before, out)
            trap = {"LD_PRELOAD": killer, "KILL_AT": str(moment), "TMPDIR": tmp_path / "tmp"}
            result = subprocess.run(
                [GRAFT, *command.split()], cwd=tmp_path, env=os.environ | trap, capture_output=True
            )
            if result.returncode != -signal.SIGKILL:
                assert result.returncode == 0 and moment > 2, result.stderr
                return
            yield

    return kill


def files_in(folder):
    files = [file for file in folder.rglob("*") if file.is_file() and file.suffix != ".tmp"]
    return {file.relative_to(folder): file.read_bytes() for file in files}


def assert_classifies(model, **options):
    x = normal(2, 4)
    assert_close(graft.Session(model, **options).run(None, {"x": x})[0], classify(x))


@pytest.mark.parametrize(
    ("command", "old"),
    [
        ("run model.onnx -o out/y.npy", "y.npy"),
        ("compile model.onnx -o out/model.graft", "model.graft"),
        ("explain model.onnx --html out/run.html", "run.html"),
        ("run model.onnx --set dump=tensors --set debug_dir=out", None),
        ("new-device out", None),
    ],
)
def test_each_file_is_old_or_whole(cli, killings, classifier, tmp_path, command, old):
    cli("run", classifier)
    out = tmp_path / "out"
    out.mkdir()
    if old:
        (out / old).write_bytes(b"old")
    remains = [files_in(out) for _ in killings(command)]
    whole = files_in(out)
    for files in remains:
        assert not old or Path(old) in files
        assert [name for name in files if files[name] not in (b"old", whole[name])] == []


def test_an_archive_of_outputs(killings, classifier, tmp_path):
    (tmp_path / "out").mkdir()
    np.savez(tmp_path / "out/y.npz", logits=7)
    for _ in killings("run model.onnx -o out/y.npz"):
        assert np.load(tmp_path / "out/y.npz")["logits"] == 7


def test_a_profile(killings, classifier, tmp_path):
    for _ in killings("run model.onnx --set profile=on --set debug_dir=out"):
        for trace in (tmp_path / "out").rglob("*.json"):
            assert json.loads(trace.read_text())


def test_the_kernel_cache(killings, classifier, tmp_path):
    for _ in killings("run model.onnx --set cache_dir=out --set provider=generated"):
        assert_classifies(classifier, cache_dir=tmp_path / "out", provider="generated")


def test_checkpoints_and_an_export(cli, killings, tmp_path):
    (tmp_path / "m.onnx").write_bytes(mlp())
    inputs, labels = batch(0, size=24)
    np.savez(tmp_path / "data.npz", **inputs, labels=labels)
    command = (
        "train m.onnx --data data.npz --loss cross_entropy --batch 8 --device ref "
        "--checkpoint out/run --save-every 1 -o out/tuned.onnx"
    )

    def result():
        return graft.Trainer(tmp_path / "out/tuned.onnx", device="ref").parameters()

    resumed = []
    for _ in killings(command):
        cli(*command.split())
        resumed.append(result())
    for parameters in resumed:
        assert_identical(parameters, result())
