"""Initialising, background runs, hung kernels, Ctrl-C, and what sessions and processes share."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import CancelledError
from contextlib import contextmanager

import numpy as np
import pytest

import graft
from helpers import CLASSIFIER, assert_close, classify, normal, onnx_bytes, set_all
from test_run_control import ENDLESS
from trainable import batch, mlp

SUM = "g (float[5] a, float[5] b) => (float[5] y) { n = Neg(a) [stuck] y = Add(n, b) }"
NPU = {"device": "simnpu", "precision": "fp16", "fallback": "error"}
FEED = {"x": normal(2, 4)}


def test_initialising_is_counted_and_keeps_the_device_open():
    options = {**NPU, "simnpu.seed": 77}

    def remembers():
        session = graft.Session(CLASSIFIER, **options)
        before = session.stats()["peak_device_bytes"]
        session.run(None, FEED)
        return before > 0

    for _ in range(2):
        assert [remembers(), remembers()] == [False, False]
        graft.initialize(**options)
        opened = graft.initialize_async(**options)
        graft.finalize()
        assert [remembers(), remembers(), opened.result()] == [False, True, None]
        graft.finalize_async().result()
    with pytest.raises(graft.Error, match="more often than initialize"):
        graft.finalize()


def test_an_initialisation_that_fails_does_not_count():
    with pytest.raises(graft.Error, match="no device"):
        graft.initialize_async(device="nothing").result()
    with pytest.raises(graft.Error, match="more often than initialize"):
        graft.finalize()


def test_runs_in_the_background():
    session = graft.Session(CLASSIFIER)
    futures = [session.run_async(None, {"x": normal(rows, 4)}) for rows in (1, 2, 3)]
    for rows, future in enumerate(futures, 1):
        assert_close(future.result()[0], classify(normal(rows, 4)))
    assert "is missing" in str(session.run_async(None, {}).exception())


def test_a_cancelled_run_ends():
    before = set(threading.enumerate())
    future = graft.Session(ENDLESS, timeout=60).run_async(None, {"x": normal(2)})
    (worker,) = set(threading.enumerate()) - before
    with pytest.raises(TimeoutError):
        future.result(0.3)
    assert future.cancel()
    with pytest.raises(CancelledError):
        future.result()
    worker.join(30)
    assert not worker.is_alive()


def test_a_process_ends_although_a_run_has_not(tmp_path):
    (tmp_path / "endless.onnx").write_bytes(ENDLESS)
    script = "import graft, numpy\n"
    script += "graft.Session('endless.onnx').run_async(None, {'x': numpy.ones(2, 'f')})"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, timeout=60, check=True)


def test_a_weight_in_a_mapped_file_is_read_only(tmp_path):
    text = "g (int64[1] i) => (float[1, 1024] y) { y = Gather(w, i) }"
    (tmp_path / "table.onnx").write_bytes(onnx_bytes(text, w=normal(1100, 1024)))
    session = graft.Session(tmp_path / "table.onnx")
    session.run(None, {"i": np.array([3])})
    assert not session.weight("w").numpy().flags.writeable
    assert not np.from_dlpack(session.weight("w")).flags.writeable


def test_a_hung_kernel_on_a_stream_is_named(cli, write_model, faulty):
    flags = set_all(device=faulty, fallback="error", faulty__fault="hang", timeout=0.2)
    message = cli("run", write_model(SUM), *flags, status=1).stderr
    assert "the kernel for Add 'stuck' did not end within the timeout" in message


def test_a_hung_kernel_on_the_cpu_is_named(cli, write_model, tmp_path):
    compiler = tmp_path / "compiler"
    compiler.write_text("""#!/bin/sh
        for word; do case $word in *.c)
            echo '#undef graft_main' >> $word
            echo 'int pause(void); void graft_main() { for (;;) pause(); }' >> $word;; esac; done
        exec cc -Dgraft_main=unused "$@" """)
    compiler.chmod(0o755)
    flags = set_all(cpu__compiler=compiler, timeout=0.2, cache="off")
    message = cli("run", write_model(SUM), *flags, status=1).stderr
    assert "the kernel for Add 'stuck' did not end within the timeout" in message


@contextmanager
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
        yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("kind", ["generated", "library"])
def test_ctrl_c_ends_a_compilation_and_the_session_goes_on(kind):
    fault = {"simnpu.fault": "compilation_hang", "simnpu.fault_times": 1}
    session = graft.Session(CLASSIFIER, provider=kind, cache="off", timeout=600, **NPU, **fault)
    with ctrl_c():
        session.run(None, FEED)
    session.run(None, FEED)
    assert session.explain()["setbacks"] == []


def test_ctrl_c_ends_a_wait_for_the_device():
    session = graft.Session(CLASSIFIER, timeout=60, **NPU, **{"simnpu.delay": 1_000_000})
    session.run(None, FEED)
    with ctrl_c():
        session.run(None, FEED)
    np.testing.assert_allclose(session.run(None, FEED)[0], classify(FEED["x"]), atol=0.1)


@pytest.mark.parametrize("options", [{}, {**NPU, "provider": "library"}], ids=["cpu", "simnpu"])
def test_sessions_share_weights_and_an_arena(options):
    def model(last):
        text = f"""g (float[n, 256] x) => (float[n, 256] y) {{
            a = MatMul(x, w)  b = MatMul(a, w)  y = {last}(b) }}"""
        return onnx_bytes(text, w=normal(256, 256) / 16)

    def bytes_held(names):
        sessions = [graft.Session(model(op), share=name, **options) for op, name in names.items()]
        for session in sessions:
            session.run(None, {"x": normal(64, 256)})
        held = {
            name: session.stats()["device_bytes"]
            for name, session in zip(names.values(), sessions, strict=True)
        }
        return sum(held.values())

    alone = bytes_held({"Abs": "a"})
    assert bytes_held({"Abs": "a", "Relu": "a"}) == alone
    assert bytes_held({"Abs": "a", "Relu": "b"}) == 2 * alone


@pytest.mark.parametrize("options", [{}, {**NPU, "provider": "library"}], ids=["cpu", "simnpu"])
def test_a_named_weight_shows_its_buffer(options):
    weights = {"w": np.arange(1, 33, dtype=np.float32), "v": np.arange(33, 65, dtype=np.float32)}
    model = onnx_bytes(
        "g (float[32] x) => (float[32] y) { a = Mul(x, w) y = Add(a, v) }", **weights
    )
    session = graft.Session(model, **options)
    with pytest.raises(graft.Error, match="run the model first"):
        session.weight("v")
    session.run(None, {"x": normal(32)})
    weight = session.weight("v")
    assert weight.device == options.get("device", "cpu")
    with pytest.raises(graft.Error, match="no weight 'u'"):
        session.weight("u")
    del session
    np.testing.assert_array_equal(weight.numpy(), weights["v"])


READER = """
import sys, graft
weight = graft.Session(sys.argv[1]).open_shared(sys.argv[2])
for line in sys.stdin:
    print(weight.numpy().tobytes().hex(), flush=True)
"""


@pytest.mark.parametrize("remote", [False, True])
def test_another_process_sees_a_shared_weight_change(classifier, tmp_path, remote):
    trainer, twin = graft.Trainer(mlp()), graft.Trainer(mlp())
    trainer.save(tmp_path / "start")
    ticket = trainer.share_weight("w1", remote=remote)
    command = [sys.executable, "-c", READER, classifier, ticket]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:

        def assert_seen():
            os.write(reader.stdin.fileno(), b"\n")
            assert (
                reader.stdout.readline().strip().decode() == twin.parameters()["w1"].tobytes().hex()
            )

        for seed in range(3):
            assert_seen()
            assert trainer.step(*batch(seed)) == twin.step(*batch(seed))
        for each in (trainer, twin):
            each.load(tmp_path / "start")
        assert_seen()

    session = graft.Session(classifier)
    with pytest.raises(graft.Error, match="not all of it"):
        session.open_shared(ticket[:-1])
    del trainer, each
    with pytest.raises(graft.Error, match="has let go of it"):
        session.open_shared(ticket)


def test_a_device_that_cannot_share_says_so():
    with pytest.raises(graft.Error, match="cannot share its memory"):
        graft.Trainer(mlp(), device="simnpu").share_weight("w1")
