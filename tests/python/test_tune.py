"""`graft tune`, whoever wins by the clock. tune_test.cpp decides the winners itself."""

import pytest

import graft
from helpers import assert_close, normal, onnx_bytes, set_all

PRODUCT = onnx_bytes(
    "g (float[64, 96] x) => (float[64, 96] y) { [product] y = MatMul(x, w) }", w=normal(96, 96)
)
FEED = {"x": normal(64, 96)}
NPU = {"device": "simnpu", "precision": "mixed_fp16", "simnpu.delay": 0}


def providers(folder):
    session = graft.Session(PRODUCT, cache_dir=folder, **NPU)
    session.run(None, FEED)
    return {step["provider"] for step in session.explain()["steps"]}


@pytest.fixture
def tune(cli, save, tmp_path):
    return lambda *more: cli(
        "tune", *save(PRODUCT, FEED), *set_all(cache_dir=tmp_path, **NPU), *more
    )


def test_later_runs_follow_the_report(tune, tmp_path):
    usual = providers(tmp_path)
    has_a_winner = "other providers for 1 node" in tune().stdout
    assert (providers(tmp_path) != usual) == has_a_winner


def test_a_wrong_candidate_is_not_kept(tune, tmp_path):
    faults = {"simnpu.fault": "wrong_result", "simnpu.fault_after": 5}
    assert "changed the outputs" in tune(*set_all(**faults)).stdout
    assert not (tmp_path / "tuned").exists()


def test_the_budget_ends_it(tune):
    assert "a larger --budget" in tune("--budget=1ms").stdout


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
