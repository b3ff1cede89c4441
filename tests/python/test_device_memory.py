"""Memory on a device: its limits, and tensors that stay there."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graft
from helpers import assert_close, normal, onnx_bytes
from simnpu_models import KINDS, simnpu
from test_concurrency import in_forked_child

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

SHIFT = normal(256)
STEP = onnx_bytes(
    "step (float[n, 256] x) => (float[n, 256] y) { a = Abs(x) y = Add(a, shift) }", shift=SHIFT
)
"""Each row is 1 KiB."""


def step(x):
    return np.abs(x) + SHIFT


def check(session, rows):
    x = normal(rows, 256, seed=rows)
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], step(x))


@pytest.mark.parametrize("kind", KINDS)
def test_memory_does_not_grow_over_10000_runs_of_changing_shapes(kind):
    # It has no room to leak even 64 bytes a run, whether the engine counts them or not.
    session = simnpu(STEP, kind, simnpu_delay=0, simnpu_memory="500KiB")
    random, x = np.random.default_rng(0), normal(100, 256)
    session.run(None, {"x": x})
    first = session.stats()["peak_device_bytes"]
    for turn in range(10_000):
        # The rare sizes push older Programs out of the session.
        rows = random.integers(1, 100 if turn % 20 == 0 else 12)
        (y,) = session.run(None, {"x": x[:rows]})
        assert y.tobytes() == step(x[:rows]).tobytes()
    assert session.stats()["peak_device_bytes"] == first


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("option", "named"), [("memory_limit", "memory_limit"), ("simnpu_memory", "simnpu.memory")]
)
def test_the_cache_makes_room_before_memory_runs_out(option, named, kind):
    session = simnpu(STEP, kind, **{option: "1M"})
    held = [session.to_device(normal(100, 256)) for _ in range(9)]
    with pytest.raises(graft.Error, match=f"out of .*memory.*{named}"):
        check(session, 200)
    del held
    check(session, 200)
    assert 900 * 1024 <= session.stats()["peak_device_bytes"] <= 1024 * 1024


@pytest.mark.parametrize("kind", KINDS)
def test_weights_count_once_whoever_owns_them(kind):
    table = normal(600, 256)
    model = onnx_bytes("g (int64[n] x) => (float[n, 256] y) { y = Gather(table, x) }", table=table)
    session = simnpu(model, kind, memory_limit="1M", simnpu_memory="1M")
    for x in map(np.arange, (2, 3, 4)):
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], table[x])
    assert session.stats()["device_bytes"] >= table.nbytes
    with pytest.raises(graft.Error, match=r"out of memory.*memory_limit"):
        simnpu(model, kind, memory_limit="500K").run(None, {"x": np.arange(2)})


@pytest.mark.parametrize("kind", KINDS)
def test_a_limit_waits_for_runs_that_are_under_way(kind):
    session = simnpu(STEP, kind, memory_limit="1M", simnpu_delay=2000)
    x = normal(200, 256)
    for _ in range(10):
        session.run_on_device(None, {"x": x})
    check(session, 200)


@pytest.mark.parametrize("kind", KINDS)
def test_tensors_stay_on_the_device_between_runs(kind):
    session, x = simnpu(STEP, kind), normal(3, 256)
    y = session.to_device(x)
    for _ in range(3):
        (y,) = session.run_on_device(None, {"x": y})
        assert session.explain()["transfers"] == 0
    assert (y.device, y.shape, y.dtype) == ("simnpu", (3, 256), "float32")
    assert_close(y.numpy(), step(step(step(x))))


class Foreign:
    """Another library's tensor, as far as graft can tell."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **wishes):
        return self.tensor.__dlpack__(**wishes)


def test_device_memory_crosses_by_dlpack():
    session, x = simnpu(STEP, "library", device="simnpu:2"), normal(3, 256)
    (y,) = session.run_on_device(None, {"x": x})
    assert y.__dlpack_device__() == (12, 2)
    assert_close(session.run(None, {"x": Foreign(y)})[0], step(step(x)))
    assert session.explain()["transfers"] == 1
    for other in (simnpu(STEP, "library"), graft.Session(STEP)):
        with pytest.raises(graft.Error, match=r"cannot read this memory(.|\n)*copy the tensor"):
            other.run(None, {"x": Foreign(y)})


def test_a_tensor_outlives_its_session_and_feeds_any_other():
    x = normal(3, 256)
    (y,) = simnpu(STEP, "graph", simnpu_delay=5000).run_on_device(None, {"x": x})
    gc.collect()
    for other in (simnpu(STEP, "library", device="simnpu:1"), graft.Session(STEP)):
        assert_close(other.run(None, {"x": y})[0], step(step(x)))


def test_empty_tensors_stay_too():
    for kind in KINDS:
        session = simnpu(STEP, kind)
        check(session, 3)
        (y,) = session.run_on_device(None, {"x": session.to_device(normal(0, 256))})
        assert y.numpy().shape == (0, 256)


def test_an_upload_outlives_its_source():
    session = simnpu(STEP, "library", simnpu_delay=2000)
    for seed in range(10):
        x = normal(3, 256, seed=seed)
        right = step(x)
        uploaded, (y,) = session.to_device(x), session.run_on_device(None, {"x": x})
        x.fill(np.nan)
        assert_close(y.numpy(), right)
        assert_close(step(uploaded.numpy()), right)


@pytest.mark.parametrize("kind", KINDS)
def test_eight_threads_share_a_session(kind):
    session, start = simnpu(STEP, kind), threading.Barrier(8)

    def work(rows):
        start.wait()
        for _ in range(30):
            check(session, rows)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(1, 9)))


def test_a_forked_child_is_told_to_open_its_own_session():
    session = simnpu(STEP, "library", simnpu_delay=2000)
    held = {"session": session, "y": session.run_on_device(None, {"x": normal(3, 256)})[0]}
    del session

    def child():
        with pytest.raises(graft.Error, match=r"before a fork(.|\n)*new session"):
            check(held["session"], 3)
        with pytest.raises(graft.Error, match="before a fork"):
            held["y"].numpy()
        check(simnpu(STEP, "library", simnpu_delay=2000), 3)
        held.clear()

    in_forked_child(child)
    check(held["session"], 3)


def test_a_new_session_opens_a_lost_device_afresh():
    def open_session():
        return simnpu(STEP, "graph", simnpu_fault="loss", simnpu_fault_after=1)

    session = open_session()
    check(session, 3)
    (y,) = session.run_on_device(None, {"x": session.to_device(normal(0, 256))})
    with pytest.raises(graft.Error, match="fell off the bus"):
        check(session, 3)
    with pytest.raises(graft.Error, match=r"'simnpu' is lost(.|\n)*open a new session"):
        y.numpy()
    check(open_session(), 3)
