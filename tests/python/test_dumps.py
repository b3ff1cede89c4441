"""Dumps, the overflow check and the debug levels."""

import csv

import numpy as np
import pytest

import graft
from helpers import assert_close, normal, onnx_bytes, set_all
from jobs import on_ranks
from simnpu_models import KINDS, RESNET, images
from trainable import batch, mlp

CHAIN = onnx_bytes("""chain (float[n, 3] x) => (float[n, 3] y) {
    ["a/neg"] a = Neg(x)
    [root] b = Sqrt(a)
    [last] y = Exp(b) }""")
X = -abs(normal(2, 3))
SUM = "g (float[5] a, float[5] b) => (float[5] y) { [sum] y = Add(a, b) }"


def steps_in(folder, rank=0):
    return {path.name: path for path in folder.glob(f"rank{rank}/dumps/*/*")}


def rows_in(step):
    return list(csv.DictReader((step / "tensors.csv").read_text().splitlines()))


@pytest.mark.parametrize("kind", KINDS)
def test_a_named_node_is_dumped_although_it_would_be_fused(tmp_path, kind):
    options = {"device": "simnpu", "provider": kind, "fallback": "error", "debug_dir": tmp_path}
    session = graft.Session(CHAIN, dump="tensors", dump_ops=["root"], dump_side="both", **options)
    assert_close(session.run(None, {"x": X})[0], np.exp(np.sqrt(-X)))
    step = steps_in(tmp_path)["step0"]
    given, made = rows_in(step)
    assert (given["side"], made["side"], made["node"]) == ("input", "output", "root")
    assert_close(np.load(step / given["file"]), -X)
    assert_close(np.load(step / made["file"]), np.sqrt(-X))


def test_a_dump_is_in_the_logical_layout(tmp_path):
    def stem(folder, **options):
        how = {"dump": "tensors", "dump_ops": "depthwise", "debug_dir": tmp_path / folder}
        session = graft.Session(RESNET, **how, **options)
        session.run(None, images(2))
        step = steps_in(tmp_path / folder)["step0"]
        return np.load(step / rows_in(step)[-1]["file"]), str(session.explain()["steps"])

    ours, kernels = stem("npu", device="simnpu", precision="mixed_fp16")
    assert "NC1HWC0" in kernels
    np.testing.assert_allclose(ours, stem("ref", device="ref")[0], atol=0.02)


def test_statistics_of_chosen_steps(tmp_path):
    session = graft.Session(CHAIN, dump="stats", dump_steps=[0, "2-3"], debug_dir=tmp_path)
    for _ in range(5):
        (y,) = session.run(None, {"x": X * np.float32([1, 1, -1])})
    steps = steps_in(tmp_path)
    assert sorted(steps) == ["step0", "step2", "step3"]
    assert [path.name for path in steps["step2"].iterdir()] == ["tensors.csv"]
    (row,) = rows_in(steps["step2"])
    assert (row["node"], row["type"], row["nans"]) == ("last", "f32[2,3]", "2")
    assert float(row["mean"]) == pytest.approx(np.nanmean(y))


def dump_a_step(folder):
    trainer = graft.Trainer(mlp(), dump="stats", dump_steps=1, profile=True, debug_dir=folder)
    for seed in range(3):
        trainer.step(*batch(seed))


def test_each_rank_has_its_own_dumps_and_trace(tmp_path):
    on_ranks(2, dump_a_step, tmp_path)
    for rank in (0, 1):
        ((name, step),) = steps_in(tmp_path, rank).items()
        assert name == "step1"
        assert "Gemm gradient" in {row["op"] for row in rows_in(step)}
        assert '"all_reduce"' in (tmp_path / f"rank{rank}/trace.json").read_text()


@pytest.mark.parametrize("device", ["cpu", "simnpu"])
@pytest.mark.parametrize(
    ("x", "message"),
    [(1, "(?s)Sqrt 'root'.*a NaN"), (-1e5, "(?s)Exp 'last'.*an infinity"), (np.nan, "input 'x'")],
)
def test_the_overflow_check_names_a_node_inside_a_kernel(device, x, message):
    session = graft.Session(CHAIN, device=device, fallback="error", check_overflow=True)
    session.run(None, {"x": X})
    with pytest.raises(graft.Error, match=message):
        session.run(None, {"x": np.full((2, 3), x, np.float32)})


def test_a_mask_does_not_excuse_an_overflow():
    text = "g (float[2] x, float[2] m) => (float[2] y) { [grow] e = Exp(x) y = Add(e, m) }"
    session = graft.Session(onnx_bytes(text), check_overflow=True)
    session.run(None, {"x": np.float32([1, 1]), "m": np.float32([0, -np.inf])})
    with pytest.raises(graft.Error, match="Exp 'grow'"):
        session.run(None, {"x": np.float32([1000, 1]), "m": np.float32([0, -np.inf])})
    negated = graft.Session(
        onnx_bytes("g (float x) => (float y) { y = Neg(x) }"), check_overflow=True
    )
    negated.run(None, {"x": np.float32(-np.inf)})


def test_an_earlier_process_leaves_no_steps_behind(cli, classifier, tmp_path):
    cli("bench", classifier, "--runs=2", "--set=dump=tensors")
    cli("run", classifier, "--set=dump=stats")
    assert [path.name for path in tmp_path.glob("graft-debug/rank0/dumps/*/**/*.*")] == [
        "tensors.csv"
    ]


def test_the_overflow_check_sees_saturation():
    model = onnx_bytes("g (float16[3] x) => (float16[3] y) { [square] y = Mul(x, x) }")
    options = {"device": "simnpu", "overflow": "saturate", "fallback": "error"}
    feed = {"x": np.float16([1, 2, 300])}
    assert graft.Session(model, **options).run(None, feed)[0][2] == 65504
    with pytest.raises(graft.Error, match=r"(?s)Mul 'square'.*saturates"):
        graft.Session(model, check_overflow=True, **options).run(None, feed)


def test_loss_scaling_goes_on_past_an_overflow(capfd):
    options = {"device": "simnpu", "precision": "mixed_fp16", "overflow": "saturate"}
    trainer = graft.Trainer(mlp(), loss_scale=2.0**30, check_overflow=True, **options)
    trainer.step(*batch(0))
    assert trainer.progress.skipped == 1
    assert "the loss scale is lowered" in capfd.readouterr().err


def test_a_failing_kernel_leaves_its_inputs_and_source(tmp_path):
    model = onnx_bytes("g (float[4, 2] t, int64[2] i) => (float[2, 2] y) { y = Gather(t, i) }")
    with pytest.raises(graft.Error, match="out of range"):
        session = graft.Session(model, debug="sources", debug_dir=tmp_path)
        session.run(None, {"t": normal(4, 2), "i": np.array([1, 9])})
    folder = tmp_path / "rank0/failure"
    assert [1, 9] in [np.load(folder / row["file"]).ravel().tolist() for row in rows_in(folder)]
    assert "graft_main" in (folder / "kernel.c").read_text()


@pytest.mark.parametrize("level", ["off", "sources", "symbols"])
def test_the_levels_keep_sources_and_add_symbols(tmp_path, level):
    graft.Session(CHAIN, debug=level, debug_dir=tmp_path).run(None, {"x": X})
    sources, binaries = (list(tmp_path.glob(f"rank0/kernels/*.{end}")) for end in ("c", "bin"))
    assert (len(sources), len(binaries)) == (level != "off", level == "symbols")
    for binary in binaries:
        assert b".debug_line" in binary.read_bytes()
        lines = sources[0].read_text().splitlines()
        (place,) = (i for i, line in enumerate(lines) if line.startswith("#line"))
        assert lines[place] == f'#line {place + 2} "{sources[0].name}"'


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("overrun", "past the end of output 0, by 4 bytes"),
        ("scratch_overrun", "past the end of its scratch memory"),
        ("changed_input", "changed input 1"),
    ],
)
def test_bounds_are_checked(cli, write_model, faulty, fault, message):
    flags = set_all(device=faulty, fallback="error", debug="bounds")
    cli("run", write_model(SUM), *flags)
    result = cli("run", write_model(SUM), *flags, *set_all(faulty__fault=fault), status=1)
    assert message in result.stderr
    assert "Add 'sum'" in result.stderr


@pytest.mark.parametrize("device", ["cpu", "simnpu"])
def test_our_kernels_keep_their_bounds(tmp_path, device):
    options = {"device": device, "precision": "mixed_fp16", "debug": "bounds"}
    graft.Session(RESNET, debug_dir=tmp_path, **options).run(None, images(3))
    graft.Trainer(mlp(), debug_dir=tmp_path, **options).step(*batch(0))
