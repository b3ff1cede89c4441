"""Measuring one case: every engine's outputs, latency and start."""

import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from accuracy import AsQuantised, Exact
from cases import Case
from engines import Arrays, Options, read_inputs
from job import Job, Startup
from latency import alternate
from machine import cpu_name, measure_machine
from results import Result, Timing
from startup import launch_compiled, measure_startups
from work import count_work
from worker import EngineFailed, Worker


@dataclass(frozen=True)
class Settings:
    folder: Path
    options: Options
    rounds: int
    peer_python: Path
    inductor_cache: Path
    startups: bool
    limits: bool


def named_sizes(model: Path, inputs: Arrays) -> dict[str, int]:
    """A name that the inputs give two sizes is left to vary."""
    try:
        ports = onnx.load(model, load_external_data=False).graph.input
    except DecodeError:
        return {}  # The engines will say what is wrong with it.
    pairs = {
        (axis.dim_param, size)
        for port in ports
        if port.name in inputs
        for axis, size in zip(
            port.type.tensor_type.shape.dim, inputs[port.name].shape, strict=False
        )
        if axis.dim_param
    }
    names = [name for name, _ in pairs]
    return {name: size for name, size in pairs if names.count(name) == 1}


def job_for(case: Case, settings: Settings) -> Job:
    model, options = settings.folder / f"{case.model}.onnx", settings.options | case.options
    inductor_cache = settings.inductor_cache.resolve() / f"{case.model}.{options['threads']}"
    return Job(model, options, named_sizes(model, read_inputs(model)), inductor_cache)


def measure(case: Case, settings: Settings) -> Result:
    """A peer that cannot open the model is left out. Any other failure leaves no figures."""
    job = job_for(case, settings)
    try:
        return measure_job(case, job, settings)
    except EngineFailed as failure:
        print(failure, file=sys.stderr)
        return Result(case.name, case.suite, cpu_name(), job.options, failed=[failure.engine])


def measure_job(case: Case, job: Job, settings: Settings) -> Result:
    launch = partial(Worker, peer_python=settings.peer_python)
    workers: dict[str, Worker] = {}
    startups: dict[str, Startup] = {}
    failed = []
    with ExitStack() as stack:
        reference = stack.enter_context(closing(launch("onnxruntime", job)))
        error_of, bound = case.check.standard(job.model, reference.outputs())
        workers["graft"] = stack.enter_context(closing(launch("graft", job)))
        for engine in case.peers:  # One by one, since starts are timed.
            try:
                if engine == "compile":
                    workers[engine], startups["compile_cold"] = launch_compiled(job, launch)
                else:
                    workers[engine] = reference if engine == "onnxruntime" else launch(engine, job)
                stack.callback(workers[engine].close)
            except EngineFailed as failure:
                print(failure, file=sys.stderr)
                failed.append(engine)
        own_standard = None if isinstance(case.check, AsQuantised) else "onnxruntime"
        judged = {engine: each for engine, each in workers.items() if engine != own_standard}
        before = {engine: error_of(each.outputs()) for engine, each in judged.items()}
        rounds = alternate({e: each.take_turn for e, each in workers.items()}, settings.rounds)
        errors = {e: max(before[e], error_of(each.outputs())) for e, each in judged.items()}

    starts = settings.startups and case.suite not in ("bf16", "call")
    # The machine's limit is that of fp32 arithmetic.
    limits = settings.limits and isinstance(case.check, Exact) and case.suite != "call"
    return Result(
        name=case.name,
        suite=case.suite,
        cpu=cpu_name(),
        options=job.options,
        timings={e: Timing(each.version, rounds[e], errors.get(e)) for e, each in workers.items()},
        failed=failed,
        error_bound=bound,
        startups=startups | measure_startups(job, launch) if starts else {},
        work=count_work(job.model, read_inputs(job.model)) if limits else None,
        # For each case, since a neighbour can lower any one measurement by a quarter.
        machine=measure_machine(job.threads) if limits else None,
    )
