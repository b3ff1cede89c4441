"""Time to the first result, and peak memory, each measured in a fresh process."""

import json
import shutil
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import astuple, replace

from job import Job, Startup
from worker import Worker

REPEATS = 3

Launch = Callable[[str, Job], Worker]


def measure_startups(job: Job, launch: Launch) -> dict[str, Startup]:
    """graft with an empty kernel cache and with a full one, and ONNX Runtime."""
    with tempfile.TemporaryDirectory() as cache:
        job = replace(job, options=job.options | {"cache_dir": cache})

        def once(engine: str) -> Startup:
            worker = launch(engine, job)
            worker.close()
            return worker.startup

        cold = once("graft")
        pairs = [(once("graft"), once("onnxruntime")) for _ in range(REPEATS)]
    warm, rival = (
        Startup(statistics.median(s.seconds for s in runs), max(s.peak_bytes for s in runs))
        for runs in zip(*pairs, strict=True)
    )
    return {"graft_cold": cold, "graft_warm": warm, "onnxruntime": rival}


def launch_compiled(job: Job, launch: Launch) -> tuple[Worker, Startup]:
    """torch.compile, and its start from an empty cache.

    That takes minutes, so the start that fills a job's cache is kept there as its cold figure.
    """
    record = job.inductor_cache / "cold.json"
    if record.exists():
        worker = launch("compile", job)
        version, *figures = json.loads(record.read_text())
        if version == worker.version:
            return worker, Startup(*figures)
        worker.close()
    if job.inductor_cache.exists():  # It is another version's, or an interrupted run's.
        shutil.rmtree(job.inductor_cache)
    job.inductor_cache.mkdir(parents=True)
    worker = launch("compile", job)
    record.write_text(json.dumps([worker.version, *astuple(worker.startup)]))
    return worker, worker.startup
