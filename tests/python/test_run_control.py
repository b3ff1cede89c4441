"""Stopping a run, and what stays on the device or leaves it between stages."""

import signal
import threading

import numpy as np
import pytest

import graft
from helpers import normal, onnx_bytes

ENDLESS = onnx_bytes("""g (float[2] x) => (float[2] y) {
    on = Constant<value = bool {1}>()
    y = Loop<body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
        d = Identity(c)
        w = Tanh(v) }>("", on, x) }""")


def test_a_timeout_ends_an_endless_loop():
    with pytest.raises(graft.Error, match=r"timeout of 0\.2 s"):
        graft.Session(ENDLESS, timeout="200ms").run(None, {"x": normal(2)})


def test_ctrl_c_ends_an_endless_loop():
    session = graft.Session(ENDLESS, timeout=60)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt) as stopped:
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        session.run(None, {"x": normal(2)})
    signal.signal(signal.SIGINT, before)
    assert stopped.value.__context__ is None


@pytest.mark.parametrize("device", ["cpu", "simnpu"])
def test_to_device_copies(classifier, device):
    x = np.ones((2, 4), np.float32)
    tensor = graft.Session(classifier, device=device).to_device(x)
    x[:] = 5
    assert (np.asarray(tensor) == 1).all()


def test_repeated_and_unchanged_outputs_stay_on_the_device():
    model = onnx_bytes("""g (float[2, 3] x) => (float[2, 3] a, float[2, 3] b, float[1, 6] c) {
        a = Neg(x)
        b = Identity(a)
        c = Flatten<axis = 0>(x) }""")
    session, x = graft.Session(model, device="simnpu"), normal(2, 3)
    feed = {"x": session.to_device(x)}
    outputs = session.run_on_device(None, feed)
    assert {output.device for output in outputs} == {"simnpu"}
    assert session.explain()["transfers"] == 0
    for results in (outputs, session.run(None, feed)):
        for actual, expected in zip(results, [-x, -x, x.reshape(1, 6)], strict=True):
            np.testing.assert_array_equal(np.asarray(actual), expected)


def test_work_on_a_varying_sequence_is_a_fallback():
    model = onnx_bytes("""g (float[n, 3] x) => (float[n, 3] y) {
        a = Abs(x)
        [cut] parts = SplitToSequence(a)
        [join] b = ConcatFromSequence<axis = 0>(parts)
        y = Neg(b) }""")
    session, feed = graft.Session(model, device="simnpu", fallback="allow"), {"x": normal(4, 3)}
    np.testing.assert_array_equal(session.run(None, feed)[0], -abs(feed["x"]))
    report = session.explain()
    assert [fallback["node"] for fallback in report["fallbacks"]] == ["cut", "join"]
    assert [copy["direction"] for copy in report["copies"]] == ["upload", "download"] * 2
    with pytest.raises(graft.Error, match="SplitToSequence 'cut'"):
        graft.Session(model, device="simnpu", fallback="error").run(None, feed)


def test_a_compilation_that_failed_once_is_tried_again(write_model, tmp_path):
    model = write_model("g (float[3] x) => (float[3] y) { y = Neg(x) }")
    faults = {"fault": "compilation", "fault_times": 1, "library": "off", "graph": "off"}
    options = {f"simnpu.{name}": value for name, value in faults.items()}
    session = graft.Session(model, device="simnpu", fallback="error", cache_dir=tmp_path, **options)
    with pytest.raises(graft.Error, match="could not be compiled"):
        session.run(None, {"x": normal(3)})
    np.testing.assert_array_equal(session.run(None, {"x": normal(3)})[0], -normal(3))


def test_a_refused_request_does_not_let_the_cache_grow(write_model):
    model = write_model("g (float[n, 1] x, float[1, m] z) => (float[n, m] y) { y = Add(x, z) }")

    def held_after_growing(refused):
        options = {"simnpu.seed": int(refused), "simnpu.memory": "64M"}
        session = graft.Session(model, device="simnpu", **options)
        if refused:
            with pytest.raises(graft.Error, match="cannot allocate"):
                session.run(None, {"x": normal(5000, 1), "z": normal(1, 5000)})
        for size in range(100, 600, 20):
            session.run(None, {"x": normal(size, 1), "z": normal(1, size)})
        return session.stats()["device_bytes"]

    assert held_after_growing(True) == held_after_growing(False)
