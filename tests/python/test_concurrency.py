"""Sessions under threads and `fork`, and a kernel cache that is shared or damaged."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graft
from helpers import CLASSIFIER, assert_close, classify, normal

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def check(session, seed=0):
    """Runs on a batch of the seed's own size, large enough to be shared among threads."""
    x = normal(500 + 37 * seed, 4, seed=seed)
    assert_close(session.run(None, {"x": x})[0], classify(x))


def in_forked_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(timeout=120)
    child.kill()
    assert child.exitcode == 0


def test_workers_sleep_once_a_run_has_returned():
    """Left to themselves, they would spin for a millisecond after each run."""
    session, x = graft.Session(CLASSIFIER, threads=2), normal(2000, 4)
    before = set(os.listdir("/proc/self/task"))
    session.run(None, {"x": x})
    time.sleep(0.05)  # The threads that compiled are gone by then.
    (worker,) = set(os.listdir("/proc/self/task")) - before
    clock = ~int(worker) << 3 | 6  # Linux's name for the processor time of that thread.
    spent = []
    for _ in range(41):
        session.run(None, {"x": x})
        start = time.clock_gettime(clock)
        time.sleep(0.005)
        spent.append(time.clock_gettime(clock) - start)
    assert np.median(spent) < 0.0003


def test_eight_threads_share_a_session_from_its_first_run(tmp_path):
    session = graft.Session(CLASSIFIER, threads=2, cache_dir=tmp_path)
    start = threading.Barrier(8)

    def work(seed):
        start.wait()
        for _ in range(50):
            check(session, seed)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert session.stats()["runs"] == 400


def test_a_forked_child_runs_old_and_new_sessions(tmp_path):
    def child():
        check(session, seed=1)
        check(graft.Session(CLASSIFIER, threads=2, cache_dir=tmp_path))

    session = graft.Session(CLASSIFIER, threads=2)
    check(session)
    in_forked_child(child)
    check(session)


def test_a_function_may_fork_while_it_is_traced():
    def double(x):
        in_forked_child(int)
        return x * 2

    def child():
        assert graft.jit(double)(graft.tensor([1.0])).numpy() == 2

    in_forked_child(child)


def test_a_child_may_be_forked_while_other_threads_compile_and_run(tmp_path):
    session = graft.Session(CLASSIFIER, threads=2, cache_dir=tmp_path)
    # The reference is worked out first, because NumPy's own BLAS threads may not survive a fork.
    x = normal(2000, 4)
    expected = classify(x)
    done = threading.Event()

    def run_once():
        assert_close(session.run(None, {"x": x})[0], expected)

    def keep_running():
        while not done.is_set():
            run_once()

    with ThreadPoolExecutor(3) as pool:
        runners = [pool.submit(keep_running) for _ in range(3)]
        try:
            for _ in range(20):
                in_forked_child(run_once)
        finally:
            done.set()
    for runner in runners:
        runner.result()


def test_python_may_exit_while_a_daemon_thread_runs(classifier):
    script = f"""if True:
        import threading, numpy, graft
        session, started = graft.Session({str(classifier)!r}), threading.Event()
        def spin():
            while True:
                session.run(None, {{"x": numpy.ones((2000, 4), numpy.float32)}})
                started.set()
        threading.Thread(target=spin, daemon=True).start()
        started.wait()"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.fixture
def compiled_by_a_new_process(classifier, tmp_path):
    """Runs the classifier on the test's own cache, checks it, and counts the compiler's runs."""
    x = normal(9, 4)
    np.savez(tmp_path / "in.npz", x=x)
    script = """if True:
        import numpy, graft
        session = graft.Session("model.onnx", cache_dir="cache")
        (logits,) = session.run(None, dict(numpy.load("in.npz")))
        print(session.stats()["kernels_compiled"], *logits.flat)"""

    def run(_=None):
        command = [sys.executable, "-c", script]
        compiled, *logits = subprocess.check_output(command, cwd=tmp_path, timeout=120).split()
        assert_close(np.array(logits, np.float32).reshape(-1, 3), classify(x))
        return int(compiled)

    return run


def test_processes_fill_one_cache_at_once(compiled_by_a_new_process):
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(compiled_by_a_new_process, range(4))) > 0
    assert compiled_by_a_new_process() == 0


DAMAGE = {
    "emptied": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "overwritten": lambda content: b"\xcc" * len(content),
    "garbled past its header": lambda content: content[:4096] + content[4096:][::-1],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_corrupt_cache_entries_are_rebuilt(compiled_by_a_new_process, tmp_path, damage):
    assert compiled_by_a_new_process() > 0
    for entry in (tmp_path / "cache").rglob("*"):
        if entry.is_file():
            entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    assert compiled_by_a_new_process() > 0
    assert compiled_by_a_new_process() == 0
