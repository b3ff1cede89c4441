"""An engine's own process: it opens one model, and then answers what `Worker` asks."""

import os
import pickle
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import openvino_peer
from engines import Opener, graft_opener, onnxruntime_opener, read_inputs
from job import Job, Ready, Running, Startup
from latency import take_turn, wait_until_idle


def session(job: Job, opener: Opener, package: str) -> Ready:
    inputs = read_inputs(job.model)
    return Ready(
        sys.modules[package].__version__,
        lambda: Running(partial(opener(job.model, job.options).run, None, inputs)),
    )


def prepare(engine: str, job: Job) -> Ready:
    if engine in ("graft", "graft_fp32"):
        if engine == "graft_fp32":
            job.options["precision"] = "keep"
        return session(job, graft_opener(), "graft")
    if engine == "onnxruntime":
        return session(job, onnxruntime_opener(job.sizes), "onnxruntime")
    if engine in ("openvino", "openvino_bf16"):
        return openvino_peer.prepare(job, "f32" if engine == "openvino" else "bf16")
    if engine == "paddle":
        import paddle_peer

        return paddle_peer.prepare(job)
    if engine == "trainer":
        import trainer_engine

        return trainer_engine.prepare(job)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(job.inductor_cache)
    import torch_peers
    import torch_training

    if job.trains:
        return torch_training.prepare(engine, job)
    return torch_peers.prepare_eager(job) if engine == "eager" else torch_peers.prepare(engine, job)


def memory_bytes(field: str) -> int:
    # ru_maxrss would not do: it starts from the parent's peak.
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def serve(receive: Callable[[], Any], send: Callable[[object], None]) -> None:
    def answer(value: object) -> None:
        wait_until_idle()  # The next engine starts as soon as this one has answered.
        send(value)

    ready = prepare(*receive())
    idle_bytes, start = memory_bytes("VmRSS"), time.perf_counter()
    run, to_arrays = ready.open()
    run()
    seconds = time.perf_counter() - start
    for _ in range(2):  # Arenas may reach their final size only after the first run.
        run()
    answer((ready.version, Startup(seconds, memory_bytes("VmHWM"), idle_bytes)))
    while True:
        match receive():
            case "turn":
                answer(take_turn(run))
            case Path() as file:  # Arrays do not pickle from one NumPy to another.
                np.savez(file, *to_arrays(run()))
                answer(None)


def main() -> None:
    # Engines print, so the answers take over the pipe, and stdout goes to stderr.
    with os.fdopen(os.dup(1), "wb", buffering=0) as answers:
        os.dup2(2, 1)
        try:
            serve(partial(pickle.load, sys.stdin.buffer), partial(pickle.dump, file=answers))
        except EOFError:
            return
        except Exception as error:
            pickle.dump(f"{type(error).__name__}: {error}", answers)


if __name__ == "__main__":
    main()
