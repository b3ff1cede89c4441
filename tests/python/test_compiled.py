"""`graft compile`, and running what it writes."""

import os
import platform
import shutil
import struct

import numpy as np
import pytest

import graft
from cases import ZOO
from engines import read_inputs
from helpers import EXPORTED, ROOT, assert_close, classify, normal, onnx_bytes, set_all
from scaffolds import new_plugin
from simnpu_models import KINDS, RESNET, TRANSFORMER, images, sentences
from small_zoo import SMALL_ZOO, encoder, tokens

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="its kernels are for x86-64")


@pytest.fixture
def compile_model(cli, tmp_path):
    def run(*arguments):
        cli("compile", *arguments, "-o", "out.graft")
        return tmp_path / "out.graft"

    return run


@pytest.fixture
def run_bare(cli, tmp_path):
    """With no compiler and no cache, in a process of its own."""

    def run(*arguments):
        bare = {"PATH": "", "GRAFT_CACHE_DIR": str(tmp_path / "nothing")}
        result = cli("run", *arguments, "-o", "out.npz", env=os.environ | bare)
        assert result.stderr == ""
        assert not (tmp_path / "nothing").exists()
        return list(np.load(tmp_path / "out.npz").values())

    return run


def assert_identical(ours, theirs):
    assert [x.tobytes() for x in ours] == [x.tobytes() for x in theirs]


@pytest.mark.parametrize("build", SMALL_ZOO)
def test_it_runs_with_no_compiler_and_no_cache(compile_model, run_bare, save, tmp_path, build):
    model, inputs = build()
    compiled = compile_model(*save(model, inputs))
    (tmp_path / "model.onnx").unlink()
    assert_identical(run_bare(compiled, "-i", "in.npz"), graft.Session(model).run(None, inputs))


@pytest.mark.parametrize("target", [[], ["--target=simnpu"]])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_provider(compile_model, save, kind, target):
    options = {"device": "simnpu", "precision": "mixed_fp16", "provider": kind, "fallback": "error"}
    for model, inputs in [(RESNET, images(2)), (TRANSFORMER, sentences(2))]:
        session = graft.Session(compile_model(*save(model, inputs), *set_all(**options), *target))
        source = graft.Session(model, **options)
        assert_identical(session.run(None, inputs), source.run(None, inputs))
        assert session.explain()["steps"] == source.explain()["steps"]


@pytest.mark.parametrize("options", [{"provider": "library"}, {"device": "simnpu"}])
def test_library_kernels_and_fallbacks(compile_model, save, options):
    compiled = compile_model(*save(RESNET, images(2)), *set_all(**options))
    expected = graft.Session(RESNET).run(None, images(2))[0]
    assert_close(graft.Session(compiled).run(None, images(2))[0], expected)
    if "device" in options:
        with pytest.raises(graft.Error, match="cannot compute"):
            graft.Session(compiled, fallback="error")


@pytest.mark.parametrize("threads", [1, 5])
def test_sizes_stay_symbolic_and_threads_may_differ(compile_model, save, threads):
    model, inputs = encoder(1, 9)
    bytes_ = compile_model(*save(model, inputs), "--threads=2").read_bytes()
    session, source = graft.Session(bytes_, threads=threads), graft.Session(model)
    assert session.get_inputs() == source.get_inputs()
    for size in [(1, 9), (1, 30), (4, 17)]:
        assert_close(session.run(None, tokens(*size))[0], source.run(None, tokens(*size))[0])
    assert session.stats()["kernels_compiled"] == 0


def test_a_shape_outside_its_profiles_is_refused(compile_model, classifier):
    session = graft.Session(compile_model(classifier, "--profile=x=2x4", "--profile=x=8x4"))
    for rows in (2, 8):
        assert_close(session.run(None, {"x": normal(rows, 4)})[0], classify(normal(rows, 4)))
    with pytest.raises(graft.Error, match="not compiled for x=3x4, but for x=2x4 or x=8x4"):
        session.run(None, {"x": normal(3, 4)})


def test_loops_and_branches_that_the_examples_took(cli, compile_model, save):
    model = onnx_bytes("""g (float[3] x, int64 n, bool c) => (float[k, 3] y, float[3] z) {
        on = Constant<value = bool {1}>()
        last, y = Loop<body = b (int64 i, bool go, float[3] v) => (bool d, float[3] w, float[3] s) {
            d = Identity(go)  w = Tanh(v)  s = Neg(w) }>(n, on, x)
        z = If<then_branch = t () => (float[3] a) { a = Exp(last) },
               else_branch = e () => (float[3] b) { b = Abs(last) }>(c) }""")
    feed = {"x": normal(3), "n": np.array(4), "c": np.array(True)}
    session = graft.Session(compile_model(*save(model, feed)))
    feed["n"] = np.array(9)
    assert_identical(session.run(None, feed), graft.Session(model).run(None, feed))
    with pytest.raises(graft.Error, match="a branch or a size that it was not compiled for"):
        session.run(None, feed | {"c": np.array(False)})
    result = cli("compile", *save(model, feed), "--target=portable", "-o", "x.graft", status=2)
    assert "takes a run" in result.stderr


def test_a_bad_index_is_still_named(compile_model, save):
    model = onnx_bytes("g (float[4] t, int64[1] i) => (float[1] y) { [pick] y = Gather(t, i) }")
    session = graft.Session(compile_model(*save(model, {"t": normal(4), "i": np.array([1])})))
    with pytest.raises(graft.Error, match="Gather 'pick'"):
        session.run(None, {"t": normal(4), "i": np.array([7])})


def test_damage_is_refused(compile_model, classifier):
    whole = compile_model(classifier).read_bytes()
    for length in [9, 64, 100, len(whole) // 2, len(whole) - 1]:
        with pytest.raises(graft.Error, match="cut short"):
            graft.Session(whole[:length])
    for place in [*range(12, len(whole), 997), len(whole) - 1]:
        with pytest.raises(graft.Error, match=r"altered|cut short"):
            graft.Session(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
    with pytest.raises(graft.Error, match="version 2 of the format"):
        graft.Session(whole[:8] + struct.pack("<I", 2) + whole[12:])


def test_other_hardware_is_refused(cli, compile_model, classifier):
    compiled = compile_model(classifier, *set_all(device="simnpu", precision="mixed_fp16"))
    assert "for the device 'simnpu'" in cli("run", compiled, "--device=cpu", status=2).stderr
    assert "other hardware" in cli("run", compiled, "--set=overflow=saturate", status=2).stderr


@on_x86
def test_an_absent_instruction_set(cli, compile_model, classifier):
    if not shutil.which("aarch64-linux-gnu-gcc"):
        pytest.skip("there is no cross-compiler")
    compiled = compile_model(classifier, "--target=cpu:neon")
    assert "its kernels need aarch64" in cli("run", compiled, status=2).stderr
    compile_model(classifier, "--target=avx512+vnni+bf16")
    assert "it knows avx2" in cli("compile", classifier, "--target=avx3", "-ox", status=2).stderr


def test_a_plugin_from_the_scaffold(cli, compile_model, run_bare, save, classifier, tmp_path):
    device = f"--device={new_plugin(tmp_path / 'chip')}"
    given = save(classifier.read_bytes(), {"x": normal(2, 4)})
    assert_close(
        run_bare(compile_model(*given, device), *given[1:], device)[0], classify(normal(2, 4))
    )


def test_options_that_come_too_late_give_a_warning(cli, compile_model, classifier):
    assert "too late" in cli("run", compile_model(classifier), "--set=precision=bf16").stderr


@on_x86
def test_format_1_still_runs():
    """It is the classifier, compiled with --target portable."""
    session = graft.Session(ROOT / "tests/data/compiled-1.graft")
    for rows in (1, 5):
        assert_close(session.run(None, {"x": normal(rows, 4)})[0], classify(normal(rows, 4)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ZOO)
def test_the_zoo(compile_model, run_bare, name):
    model = EXPORTED / f"{name}.onnx"
    given = ["-i", model.with_suffix(".in.npz")]
    compiled = compile_model(model, *given)
    assert_identical(run_bare(compiled, *given), graft.Session(model).run(None, read_inputs(model)))
    compiled.unlink()
