"""`graft tune`. The simulator's generated products are slow, which gives it something to find."""

import json
import signal
import subprocess
import time

import pytest

import graft
from helpers import GRAFT, assert_close, normal, onnx_bytes, set_all

PRODUCT = onnx_bytes(
    "g (float[64, 96] x) => (float[64, 96] y) { [product] y = MatMul(x, w) }", w=normal(96, 96)
)
FEED = {"x": normal(64, 96)}
NPU = {"device": "simnpu", "precision": "mixed_fp16", "simnpu.delay": 0}


def providers(folder, feed=FEED, **options):
    session = graft.Session(PRODUCT, cache_dir=folder, **NPU | options)
    session.run(None, feed)
    return {step["provider"] for step in session.explain()["steps"]}


def edit_record(folder, **fields):
    (record,) = (folder / "tuned").iterdir()
    record.write_text(json.dumps(json.loads(record.read_text()) | fields))


@pytest.fixture
def tune(cli, save, tmp_path):
    return lambda *more: cli(
        "tune", *save(PRODUCT, FEED), *set_all(cache_dir=tmp_path, **NPU), *more
    )


def test_a_winner_is_stored_for_later_runs(tune, tmp_path):
    usual = providers(tmp_path)
    assert "other providers for 1 nodes" in tune().stdout
    assert providers(tmp_path) != usual
    assert providers(tmp_path, cache="off") == usual
    assert providers(tmp_path, threads=3) == usual
    edit_record(tmp_path, format=2)
    assert providers(tmp_path) == usual


def test_a_wrong_candidate_is_not_kept(tune, tmp_path):
    faults = {"simnpu.fault": "wrong_result", "simnpu.fault_after": 5}
    assert "changed the outputs" in tune(*set_all(**faults)).stdout
    assert not (tmp_path / "tuned").exists()


def test_the_budget_ends_it(tune):
    assert "a larger --budget" in tune("--budget=1ms").stdout


def test_an_interrupted_tuning_keeps_what_it_has(save, tmp_path):
    usual = providers(tmp_path)
    command = [GRAFT, "tune", *save(PRODUCT, FEED), *set_all(cache_dir=tmp_path, **NPU)]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while process.poll() is None and not list(tmp_path.glob("tuned/" + "?" * 32)):
            time.sleep(0.002)
        process.send_signal(signal.SIGINT)
    assert providers(tmp_path) != usual


def test_every_tile_of_the_cpu_gives_the_same(cli, save, tmp_path):
    weights = {"w": normal(40, 24, 3, 3), "v": normal(13, 700)}
    model = onnx_bytes(
        """g (float[1, 24, 15, 15] x) => (float[1, 40, 13, 700] y) {
            a = Conv(x, w)  y = MatMul(a, v) }""",
        **weights,
    )
    feed = {"x": normal(1, 24, 15, 15)}
    expected = graft.Session(model).run(None, feed)[0]
    report = cli("tune", *save(model, feed), *set_all(cache_dir=tmp_path)).stdout
    assert int(report.split()[1]) >= 6
    assert_close(graft.Session(model, cache_dir=tmp_path).run(None, feed)[0], expected)
