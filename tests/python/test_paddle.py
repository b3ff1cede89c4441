"""What Paddle 2 and 3 save, against Paddle itself."""

import ast
import re

import numpy as np
import onnxruntime
import pytest

import graft
from helpers import ROOT, assert_close
from jobs import on_ranks
from paddle_files import VERSIONS, arrays_in, assert_matches_paddle, run_in_paddle

pytestmark = pytest.mark.slow
CASES = ROOT / "tests/paddle"
OP_CASES = re.findall(r"\bcase\(\s*(\w+),\s*\"", (CASES / "op_cases.py").read_text())
MODELS = ast.literal_eval(
    re.search(r"NAMES = (\[.*?\])", (CASES / "model_cases.py").read_text(), re.S)[1]
)


@pytest.fixture(scope="module")
def saved_ops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paddle")
    for version in (2, 3):
        run_in_paddle(version, "save.py", folder / str(version), "op_cases")
    return folder


@pytest.mark.parametrize("device", ["ref", "cpu"])
@pytest.mark.parametrize(
    ("version", "name"), [(v, n) for v in (2, 3) for n in OP_CASES if (v, n) != (3, "older_ops")]
)
def test_ops(saved_ops, version, name, device):
    assert_matches_paddle(saved_ops / str(version) / name, device=device)


def test_every_row_of_the_table_is_in_a_case(saved_ops):
    new = "".join(file.read_text() for file in saved_ops.glob("3/*/model.json"))
    old = b"".join(file.read_bytes() for file in saved_ops.glob("2/*/model.pdmodel"))
    sources = "".join(file.read_text() for file in (ROOT / "src/import/paddle/ops").glob("*.cpp"))
    tables = "".join(re.findall(r"Row table\[\] = {(.*?)\n};", sources, re.S))
    rows = re.split(r'(?:^    |},  *){"', tables, flags=re.M)[1:]
    assert len(rows) > 200

    def is_tested(row):
        name = row.partition('"')[0]
        old_name = (re.findall(r'"(\w+): ', row) or [name])[0].encode()
        is_new = re.search(rf'"#":"\d\.{name.removeprefix("builtin.")}_?"', new)
        return is_new or b"\x1a" + bytes([len(old_name)]) + old_name in old

    # The reader of .pdmodel files makes those of graft. Paddle has no CPU kernel for the other.
    untested = {row.partition('"')[0] for row in rows if not is_tested(row)}
    assert untested == {"graft.constant", "graft.listed", "graft.old_ends", "sync_batch_norm"}


def test_sync_batch_norm_is_batch_norm(saved_ops, tmp_path):
    folder = saved_ops / "3/norms"
    text = (folder / "model.json").read_text()
    assert "1.batch_norm_" in text
    (tmp_path / "model.json").write_text(text.replace("1.batch_norm_", "1.sync_batch_norm_"))
    (tmp_path / "model.pdiparams").symlink_to(folder / "model.pdiparams")
    assert_matches_paddle(folder, tmp_path, device="ref")


@VERSIONS
@pytest.mark.parametrize("name", MODELS)
def test_model(version, name, tmp_path):
    run_in_paddle(version, "save.py", tmp_path, "model_cases", name)
    assert_matches_paddle(tmp_path / name)
    (tmp_path / name / "model.pdiparams").unlink()


@VERSIONS
def test_a_custom_op_of_paddle(version, tmp_path):
    run_in_paddle(version, "custom.py", tmp_path)
    graft.register_op("shift", lambda x, y, by=0.0: x - y * by)
    assert_matches_paddle(tmp_path)


STATISTICS = ["batch_norm2d_0.w_1", "batch_norm2d_0.w_2"]


def train(folder, device, replicas, options):
    batches = arrays_in(folder / "training.npz")
    trainer = graft.Trainer(
        folder,
        loss="cross_entropy",
        optimizer=graft.optim.SGD(lr=0.05, momentum=0.9, weight_decay=0.01),
        strategy=graft.Strategy(data=replicas),
        device=f"{device}:{graft.distributed.rank()}",
        **options,
    )
    own = slice(graft.distributed.rank(), None, replicas)
    losses = [
        trainer.step({"x": x[own]}, labels[own])
        for x, labels in zip(batches["images"], batches["labels"], strict=True)
    ]
    statistics = {name: trainer.weight(name).numpy() for name in STATISTICS}
    return losses, trainer.parameters() | statistics


@pytest.fixture(scope="module", params=[2, 3])
def trainable(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainable")
    run_in_paddle(request.param, "train.py", folder)
    return folder


@pytest.mark.parametrize(
    ("device", "replicas", "options", "bound"),
    [
        ("cpu", 1, {}, 1e-4),
        # The simulator multiplies only halves, so in fp32 the host does much of the work.
        ("simnpu", 2, {}, 1e-4),
        ("simnpu", 2, {"precision": "mixed_fp16", "fallback": "error"}, 1e-2),
    ],
)
def test_training_follows_paddle(trainable, device, replicas, options, bound):
    results = on_ranks(replicas, train, trainable, device, replicas, options)
    losses = np.mean([losses for losses, _ in results], axis=0)
    np.testing.assert_allclose(losses, arrays_in(trainable / "training.npz")["losses"], rtol=bound)
    first, last = graft.Trainer(trainable).parameters(), results[0][1]
    for name, expected in arrays_in(trainable / "trained.npz").items():
        np.testing.assert_allclose(last[name], expected, atol=bound, err_msg=name)
    assert {name for name in first if np.array_equal(last[name], first[name])} == {
        "linear_0.w_0",
        "linear_0.b_0",
    }


def test_the_trained_model_exports(trainable, tmp_path):
    batches = arrays_in(trainable / "training.npz")
    trainer = graft.Trainer(trainable, loss="cross_entropy")
    inputs = {"x": batches["images"][0]}
    trainer.step(inputs, batches["labels"][0])
    trainer.export(tmp_path / "tuned.onnx")
    (theirs,) = onnxruntime.InferenceSession(tmp_path / "tuned.onnx").run(None, inputs)
    assert_close(theirs, trainer.predict(inputs)[0])


def test_a_new_head(trainable, cli):
    report = cli("explain", trainable, "--json").stdout
    pool = re.findall(r"[\w/]*pool2d_[\w.]+", report)[-1]
    trainer = graft.Trainer(trainable, loss="cross_entropy", output=pool, head=7)
    batches = arrays_in(trainable / "training.npz")
    trainer.step({"x": batches["images"][0]}, batches["labels"][0] + 3)
    assert trainer.parameters()["head.weight"].shape == (7, 16)
    assert "linear_1.w_0" not in trainer.parameters()
