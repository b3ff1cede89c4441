"""Checkpoints, and `graft train`, which is killed and resumed here."""

import json
import random
import resource
import signal
import struct
import subprocess
import time
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import pytest

import graft
from helpers import CLASSIFIER, GRAFT, ROOT
from trainable import assert_identical, batch, mlp, train


def make(**how):
    return graft.Trainer(mlp(0.2), **{"accumulate": 2, "loss_scale": 8, "seed": 5} | how)


@pytest.fixture
def saved(tmp_path):
    """A folder with the checkpoints after 3 and 5 batches, and their trainer."""
    trainer = make()
    for steps in (1, 2, 2):
        train(trainer, steps)
        trainer.save(tmp_path / "run", position={"row": trainer.progress.batches})
    return tmp_path / "run", trainer


def tensors_file(folder):
    return folder / json.loads((folder / "manifest.json").read_text())["tensors"]


def test_goes_on_bit_for_bit_from_the_middle_of_an_update(saved):
    folder, trainer = saved
    other = make(seed=0)
    assert other.load(folder) == {"row": 5} and other.progress == trainer.progress
    assert train(other, 4) == train(trainer, 4)
    assert_identical(other.parameters(), trainer.parameters())
    assert len(list(folder.iterdir())) == 4


def test_lamb_goes_on_from_the_moments_of_adam(saved):
    other = make(optimizer=graft.optim.LAMB())
    other.load(saved[0])
    assert other.progress == saved[1].progress and np.isfinite(train(other, 3)).all()


def test_moves_between_devices(saved):
    other = make(device="simnpu", precision="mixed_fp16")
    other.load(saved[0])
    assert_identical(other.parameters(), saved[1].parameters())


def test_the_tensors_are_safetensors(saved):
    data = tensors_file(saved[0]).read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    entry = json.loads(data[8 : 8 + length])["w1"]
    assert (entry["dtype"], entry["shape"]) == ("F32", [32, 4])
    assert (
        data[8 + length :][slice(*entry["data_offsets"])] == saved[1].parameters()["w1"].tobytes()
    )


def test_reads_version_1():
    """The folder was saved by the first version, and must never be written again."""
    trainer = graft.Trainer(
        lambda p, x: x * p["w"],
        {"w": np.zeros(2, np.float32)},
        loss="mse",
        optimizer=graft.optim.SGD(0.25, 0.5),
    )
    assert trainer.load(ROOT / "tests/data/checkpoint-1") == {"epoch": 1}
    assert trainer.parameters()["w"].tolist() == [0.25, 0.5]
    trainer.step({"x": np.ones((1, 2), np.float32)}, [[1.0, 2.0]])
    assert trainer.parameters()["w"].tolist() == [0.5625, 1.125]


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


DAMAGE = {
    "a flipped bit": lambda f: edit(
        tensors_file(f), lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:]
    ),
    "cut tensors": lambda f: edit(tensors_file(f), lambda b: b[:1000]),
    "lost tensors": lambda f: tensors_file(f).unlink(),
    "a cut manifest": lambda f: edit(f / "manifest.json", lambda b: b[:100]),
    "an empty manifest": lambda f: edit(f / "manifest.json", lambda b: b""),
    "a changed count": lambda f: edit(
        f / "manifest.json", lambda b: b.replace(b'"updates": 2', b'"updates": 3')
    ),
    "a later version": lambda f: edit(
        f / "manifest.json", lambda b: b.replace(b'"version": 1', b'"version": 2')
    ),
    "a lost manifest": lambda f: (f / "manifest.json").unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_found_and_the_checkpoint_before_survives(damage, saved):
    folder, trainer = saved
    DAMAGE[damage](folder)
    before = trainer.parameters()
    with pytest.raises(graft.Error, match=r"(?s)manifest\.json.*try: load '.*previous\.json'"):
        trainer.load(folder)
    assert_identical(trainer.parameters(), before)
    trainer.save(folder)
    assert make().load(folder / "previous.json") == {"row": 3}


def test_a_manifest_may_have_other_line_ends(saved):
    edit(saved[0] / "manifest.json", lambda b: b"\xef\xbb\xbf" + b.replace(b"\n", b"\r\n"))
    assert make().load(saved[0]) == {"row": 5}


def test_a_full_disk_leaves_the_last_checkpoint(saved):
    folder, trainer = saved
    names, limits = sorted(folder.iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(graft.Error, match=r"(?s)cannot write.*the last checkpoint is intact"):
            trainer.save(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(folder.iterdir()) == names and make().load(folder) == {"row": 5}


def test_refuses_what_does_not_fit(saved, tmp_path):
    for other, message in [
        (make(optimizer=graft.optim.SGD()), "has no use for"),
        (graft.Trainer(CLASSIFIER), "has no 'hidden'"),
    ]:
        with pytest.raises(graft.Error, match=message):
            other.load(saved[0])
    with pytest.raises(graft.Error, match="there is no checkpoint"):
        saved[1].load(tmp_path)
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    with pytest.raises(graft.Error, match="belongs to something else"):
        saved[1].save(tmp_path)


@pytest.fixture
def command(tmp_path):
    (tmp_path / "m.onnx").write_bytes(mlp(0.1))
    inputs, labels = batch(0, size=1010)
    np.savez(tmp_path / "data.npz", x=inputs["x"].astype(np.float64), labels=labels)
    return ["train", "m.onnx", "--data", "data.npz", "--loss", "cross_entropy", "--lr", "0.02"]


def test_the_command_trains_validates_plots_and_exports(cli, command, tmp_path):
    inputs, labels = batch(1, size=333)
    np.savez(tmp_path / "test.npz", **inputs, y=labels)
    flags = "--epochs 5 --schedule cosine --validation test.npz --plot loss.svg -o tuned.onnx"
    lines = cli(*command, *flags.split()).stdout.splitlines()
    (scores,) = onnxruntime.InferenceSession(tmp_path / "tuned.onnx").run(None, inputs)
    accuracy = (scores.argmax(1) == labels).mean()
    assert len(lines) == 5 and accuracy > 0.85 and f"accuracy {accuracy:.2%}" in lines[-1]
    assert len(ElementTree.parse(tmp_path / "loss.svg").findall("{*}polyline")) == 2
    listed = cli("train", "m.onnx", "--list", "--freeze", "w0").stdout.splitlines()
    assert listed[0].split() == ["w0", "f32[32,16]", "frozen"] and len(listed) == 8


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--epochs 0", "--epochs cannot be 0"),
        ("--optimizer adamm", "did you mean"),
        ("--momentum 0.9", "only SGD has momentum"),
        ("--validation 1.5", "leaves none"),
        ("--validation m.onnx", "not an .npz file"),
        ("--validation short.npz", "'x' has the length 3, but 'labels' has 2"),
        ("--output features --head 2", "step 1"),
        ("--validation nan.npz", "the loss is not finite"),
        ("-o m.onnx", "would overwrite"),
        ("-o nowhere/m.onnx", "cannot write"),
        ("--save-every 3", "needs --checkpoint"),
    ],
)
def test_the_command_refuses(flags, message, cli, command, tmp_path):
    np.savez(tmp_path / "short.npz", x=np.zeros((3, 16)), labels=[0, 1])
    np.savez(tmp_path / "nan.npz", x=np.full((2, 16), np.nan), labels=[0, 1])
    assert message in cli(*command, *flags.split(), status=2).stderr


def test_killed_at_random_it_ends_where_an_unbroken_run_does(cli, command, tmp_path):
    flags = "--epochs 12 --accumulate 3 --validation 0.1 --schedule linear --set deterministic=on"
    command += flags.split()
    cli(*command, "-o", "whole.onnx")
    command += ["--checkpoint", "run", "--save-every", "1", "-o", "broken.onnx"]
    chance, manifest, kills = random.Random(0), tmp_path / "run" / "manifest.json", 0
    while not (tmp_path / "broken.onnx").exists():
        last = manifest.exists() and manifest.read_bytes()
        with subprocess.Popen([GRAFT, *command], cwd=tmp_path, stderr=subprocess.PIPE) as process:
            while process.poll() is None and (manifest.exists() and manifest.read_bytes()) == last:
                time.sleep(0.001)
            time.sleep(chance.uniform(0, 0.02))
            process.send_signal(signal.SIGINT if kills % 4 == 3 else signal.SIGKILL)
            said = process.communicate()[1]
            assert process.returncode in (0, -signal.SIGKILL) or b"interrupted after" in said, said
        if (kills := kills + 1) == 12:
            cli(*command)
    assert kills > 3
    assert (tmp_path / "broken.onnx").read_bytes() == (tmp_path / "whole.onnx").read_bytes()
    assert "in another order" in cli(*command, "--batch", "8", status=2).stderr
