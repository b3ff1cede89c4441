"""`graft.Session`: what it takes, what it gives back, and what it refuses."""

import gc
import os
import pickle
import sys

import ml_dtypes
import numpy as np
import onnxruntime
import pytest

import graft
from graft._arrays import to_tensor
from helpers import (
    CLASSIFIER,
    ONNX_TYPES,
    assert_close,
    classify,
    identity_graph,
    normal,
    onnx_bytes,
)
from onnx_models import model_of

X = normal(6, 4)
TWO_OUTPUTS = onnx_bytes(
    "g (float[n, 4] x) => (float[n, 4] negated, float[n, 4] doubled) "
    "{ negated = Neg(x) doubled = Add(x, x) }"
)


class Producer:
    """An array of some other library, which offers DLPack and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def echo(x, element):
    (y,) = graft.Session(onnx_bytes(identity_graph(element, np.ndim(x)))).run(None, {"x": x})
    return y


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()])
def test_a_model_is_a_path_or_bytes(classifier, form):
    (logits,) = graft.Session(form(classifier), device="cpu", threads=2).run(None, {"x": X})
    assert logits.dtype == np.float32
    assert_close(logits, classify(X))


def test_a_path_need_not_be_utf8(classifier):
    path = classifier.rename(classifier.with_name(os.fsdecode(b"caf\xe9.onnx")))
    assert graft.Session(path).get_inputs()[0].name == "x"
    path.unlink()
    with pytest.raises(graft.Error, match=r"caf\\xe9"):
        graft.Session(path)


@pytest.mark.parametrize("element", [*ONNX_TYPES.values(), "bfloat16"])
def test_ports_are_those_of_onnxruntime(element):
    model = onnx_bytes(
        f"g ({element}[batch, ?, 3] x, {element} s) => ({element}[batch, ?, 3] y, {element} t) "
        "{ y = Identity(x) t = Identity(s) }"
    )
    ours, theirs = (
        [(port.name, port.shape, port.type) for port in s.get_inputs() + s.get_outputs()]
        for s in (graft.Session(model), onnxruntime.InferenceSession(model))
    )
    assert ours == theirs


def test_outputs_can_be_chosen_by_name():
    session = graft.Session(TWO_OUTPUTS)
    np.testing.assert_array_equal(session.run(["doubled", "negated"], {"x": X}), [X + X, -X])
    np.testing.assert_array_equal(session.run(("doubled",), {"x": X}), [X + X])
    np.testing.assert_array_equal(session.run([], {"x": X}), [-X, X + X])


ARRAYS = {
    "read-only": np.frombuffer(X.tobytes(), np.float32).reshape(X.shape),
    "misaligned": np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(X.shape),
    "fortran": np.asfortranarray(X),
    "strided": X[::2],
    "reversed": X[::-1, ::-1],
    "broadcast": np.broadcast_to(X[0], (3, 4)),
    "big-endian": X.astype(">f4"),
    "empty": X[:0],
    "dlpack": Producer(X),
    "strided dlpack": Producer(X[::2]),
}


@pytest.mark.parametrize("case", ARRAYS)
def test_any_layout_is_read_rightly(case):
    given = ARRAYS[case]
    (negated,) = graft.Session(TWO_OUTPUTS).run(["negated"], {"x": given})
    np.testing.assert_array_equal(negated, -(given.array if isinstance(given, Producer) else given))


@pytest.mark.parametrize("dtype", [*ONNX_TYPES, ml_dtypes.bfloat16])
def test_every_type_goes_in_and_out(dtype):
    x = (X * X).astype(dtype)
    for given in (x, x.T, x[0, 0], np.array(x[0, 0])):
        y = echo(given, ONNX_TYPES.get(dtype, "bfloat16"))
        assert (type(y), y.dtype, y.shape) == (np.ndarray, x.dtype, given.shape)
        assert np.array_equal(y, given)


def test_only_awkward_inputs_are_copied(classifier):
    def is_borrowed(array):
        before = sys.getrefcount(array)
        held = to_tensor(graft.Session(classifier)._engine.borrow, "x", array)
        return held and sys.getrefcount(array) > before

    assert is_borrowed(X) and is_borrowed(ARRAYS["read-only"])
    assert not is_borrowed(ARRAYS["fortran"])


def test_outputs_outlive_later_runs_and_the_session():
    session = graft.Session(CLASSIFIER)
    (first,) = session.run(None, {"x": X})
    session.run(None, {"x": -X})
    del session
    gc.collect()
    assert not first.flags.owndata  # It is a view of the engine's tensor, not a copy.
    assert_close(first, classify(X))


def test_writing_to_an_output_changes_nothing_else():
    model = onnx_bytes(
        "g (float[6, 4] x) => (float[6, 4] a, float[6, 4] b, float[6, 4] c) "
        "{ a = Identity(x) b = Identity(w) c = Identity(x) }",
        w=-X,
    )
    session, x = graft.Session(model), X.copy()
    a, b, c = session.run(None, {"x": x})
    a[:] = b[:] = 0
    np.testing.assert_array_equal([x, c, session.run(["b"], {"x": x})[0]], [X, X, -X])


def test_explain_and_stats_describe_the_runs(tmp_path):
    session = graft.Session(CLASSIFIER, cache_dir=tmp_path)
    session.run(None, {"x": X})
    report = session.explain()
    assert report.keys() >= {"steps", "fallbacks", "transfers", "conversions", "peak_bytes"}
    assert report["steps"][0].keys() >= {"device", "provider", "ops", "origins"}
    assert session.stats()["runs"] == 1 and session.stats()["kernels_compiled"] > 0


def test_keywords_beat_the_config_file(tmp_path):
    def device_of(**options):
        session = graft.Session(CLASSIFIER, config=tmp_path / "graft.json", **options)
        session.run(None, {"x": X})
        return session.explain()["steps"][0]["device"]

    (tmp_path / "graft.json").write_text('{"device": "ref"}')
    assert [device_of(), device_of(device=None), device_of(device="cpu")] == ["ref", "ref", "cpu"]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("absent.onnx", {}, "absent.onnx"),
        ("model.onnx\0.txt", {}, "null character"),
        (CLASSIFIER[:500], {}, "truncated"),
        (None, {}, "model cannot be of type NoneType"),
        (CLASSIFIER, {"thread": 2}, "did you mean 'threads'"),
        (CLASSIFIER, {"threads": True}, "cannot be 'true'"),
        (CLASSIFIER, {"threads": [2]}, "'threads' cannot be of type list"),
        (CLASSIFIER, {"cpu.nonsense": 1}, "cpu.nonsense"),
        (CLASSIFIER, {"cpu.isa": ["auto"]}, "'cpu.isa' cannot be of type list"),
        (CLASSIFIER, {"switchs": ["a=off"]}, "did you mean 'switches'"),
        (CLASSIFIER, {"config": {"threads": 2}}, "config cannot be of type dict"),
    ],
    ids=lambda value: "model" if isinstance(value, bytes) else None,
)
def test_bad_sessions(model, options, message):
    with pytest.raises(graft.Error, match=message):
        graft.Session(model, **options)


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (["logit"], {"x": X}, "no output 'logit'\n  try: did you mean 'logits'"),
        ("logits", {"x": X}, "a list of names"),
        ([0], {"x": X}, "name cannot be of type int"),
        (None, [X], "inputs cannot be of type list"),
        (None, {0: X}, "name cannot be of type int"),
        (None, {"\udce9": X}, "not valid Unicode"),
        (None, {}, "'x'"),
        (None, {"x": X, "extra": X}, "'extra'"),
        (None, {"x": None}, "'x' cannot be of type NoneType"),
        (None, {"x": X.tolist()}, "numpy.asarray"),
        (None, {"x": X.astype(np.float64)}, "f64"),
        (None, {"x": X.astype(np.complex64)}, "complex64"),
        (None, {"x": X.astype(object)}, "object"),
        (None, {"x": Producer(X.astype(object))}, "DLPack"),
        (None, {"x": X.T}, "'x'"),
        (None, {"x": X[0]}, "'x'"),
    ],
)
def test_bad_runs_leave_the_session_usable(names, feed, message):
    session = graft.Session(CLASSIFIER)
    with pytest.raises(graft.Error, match=message):
        session.run(names, feed)
    assert_close(session.run(None, {"x": X})[0], classify(X))


def test_errors_cross_processes_and_sessions_do_not():
    with pytest.raises(graft.Error, match="cannot be pickled") as caught:
        pickle.dumps(graft.Session(CLASSIFIER))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (graft.Error, str(caught.value))


def test_a_large_output_is_reused_only_once_it_is_let_go():
    x = np.arange(1 << 16, dtype=np.float32)
    session = graft.Session(model_of("y = Neg(x)", {"x": x}).SerializeToString())
    (kept,) = session.run(None, {"x": x})
    (dropped,) = session.run(None, {"x": x + 1})
    address = dropped.ctypes.data
    del dropped
    (last,) = session.run(None, {"x": x + 2})
    del session
    assert last.ctypes.data == address
    np.testing.assert_array_equal([kept, last], [-x, -x - 2])


def test_an_exported_program_without_pytorch_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(graft.Error, match="pip install torch"):
        graft.Session("model.pt2")
