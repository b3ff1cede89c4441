"""The cpu device's `library` provider, on oneDNN."""

import os
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import graft
from helpers import assert_close, classify, normal, onnx_bytes
from test_concurrency import in_forked_child

NETWORK = onnx_bytes(
    """network (float[n, 8, h, 9] x) => (float[n, 5] y) {
        [stem] a = Conv<pads = [1, 1, 1, 1]>(x, dense, bias)
        b = Relu(a)
        [depthwise] c = Conv<group = 8, pads = [2, 2, 2, 2], dilations = [2, 2]>(b, depthwise)
        d = Add(b, c)
        e = Clip(d, low, high)
        f = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(e)
        g = Transpose<perm = [0, 2, 3, 1]>(f)
        i = LayerNormalization(g, bias, bias)
        j = MatMul(i, head)
        k = Gelu(j)
        y = ReduceMean<keepdims = 0>(k, axes)
    }""",
    dense=normal(8, 8, 3, 3, seed=1),
    depthwise=normal(8, 1, 3, 3, seed=2),
    bias=normal(8, seed=3),
    head=normal(8, 5, seed=4),
    low=np.float32(-1),
    high=np.float32(6),
    axes=np.array([1, 2]),
)


def providers(session):
    """By the user's name for a node."""
    steps = session.explain()["steps"]
    return {name: step["provider"] for step in steps for name in step["origins"]}


def run_checked(**options):
    session = graft.Session(NETWORK, fallback="error", **options)
    for shape in [(1, 8, 6, 9), (3, 8, 11, 9)]:
        feed = {"x": normal(*shape)}
        (expected,) = onnxruntime.InferenceSession(NETWORK).run(None, feed)
        assert_close(session.run(None, feed)[0], expected)
    return session


def test_auto_prefers_generated_kernels():
    assert set(providers(run_checked()).values()) == {"generated"}


def test_the_library_takes_ops_with_their_epilogues():
    steps = run_checked(provider="library").explain()["steps"]
    taken = [step["ops"] for step in steps if step["provider"] == "library"]
    for ops in (["conv", "add", "relu"], ["average_pool"], ["layer_norm"], ["matmul", "gelu"]):
        assert ops in taken
    assert "oneDNN" in next(step for step in steps if "reduce_sum" in step["ops"])["reason"]


@pytest.mark.parametrize(
    ("options", "stem", "depthwise"),
    [
        ({"provider_ops": "conv=library"}, "library", "library"),
        ({"provider_ops": {"depthwise": "library"}}, "generated", "library"),
        ({"provider": "library", "provider_ops": "stem = Generated,"}, "generated", "library"),
        ({"provider": "library", "provider_ops": ["stem"]}, "library", "generated"),
    ],
)
def test_a_list_chooses_by_op_or_node(options, stem, depthwise):
    chosen = providers(run_checked(**options))
    assert (chosen["stem"], chosen["depthwise"]) == (stem, depthwise)


@pytest.mark.parametrize(
    ("value", "words"), [("Conv", "Conv=library"), ("Conv=libary", "did you mean 'library'")]
)
def test_a_bad_list_is_refused(value, words):
    with pytest.raises(graft.Error, match=words):
        graft.Session(NETWORK, provider_ops=value)


def test_a_misspelt_op_is_pointed_out(capfd):
    run_checked(provider_ops="Cnov=library")
    assert capfd.readouterr().err.count("did you mean 'Conv'") == 1


def test_a_reshape_that_fixes_a_size_is_not_left_for_the_library_to_compile():
    model = onnx_bytes(
        """g (float[2, c, 1, 5] x) => (float[] y) {
            p = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)
            r = Reshape(p, shape)
            y = Concat<axis = 1>(r, r) }""",
        shape=np.array([2, 6, 5]),
    )
    session, feed = graft.Session(model, provider="library"), {"x": normal(2, 6, 1, 5)}
    assert_close(session.run(None, feed)[0], onnxruntime.InferenceSession(model).run(None, feed)[0])
    assert session.explain()["setbacks"] == []


def test_the_library_survives_fork(classifier):
    session = graft.Session(classifier, provider="library", threads=2)
    x = normal(20_000, 4)

    def run_once():
        assert_close(session.run(None, {"x": x})[0], classify(x))

    run_once()
    in_forked_child(run_once)
    run_once()


def test_models_run_without_a_compiler(cli, classifier, tmp_path):
    np.savez(tmp_path / "in.npz", x=normal(7, 4))
    bare = os.environ | {"PATH": str(tmp_path)}
    warned = cli("run", classifier, "-i", "in.npz", "-o", "out.npz", env=bare).stderr
    assert "no C compiler" in warned
    assert_close(np.load(tmp_path / "out.npz")["logits"], classify(normal(7, 4)))
    assert "cpu/library" in cli("explain", classifier, env=bare).stdout


def test_onednn_is_loaded_only_when_it_is_wanted(classifier):
    script = f"""if True:
        import numpy, graft
        for provider in ("auto", "library"):
            session = graft.Session({str(classifier)!r}, provider=provider)
            session.run(None, {{"x": numpy.ones((2, 4), numpy.float32)}})
            print("libdnnl" in open("/proc/self/maps").read())"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"False", b"True"]
