"""OpenVINO, set for the least latency."""

import sys
from functools import partial

from engines import read_inputs
from job import Job, Ready, Running


def prepare(job: Job, precision: str) -> Ready:
    # The package imports its converter if it can, and importing that sends telemetry.
    sys.modules.update(dict.fromkeys(["openvino.tools", "openvino_telemetry"]))  # type: ignore[arg-type]
    import openvino

    inputs = read_inputs(job.model)
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision,  # Left alone, it picks bf16 where the CPU has that.
        "INFERENCE_NUM_THREADS": job.threads,
        "ENABLE_HYPER_THREADING": True,  # Or it would stop at one thread for each core.
    }

    def open_model() -> Running:
        core = openvino.Core()
        model = core.read_model(job.model)
        if model.is_dynamic():
            model.reshape({name: list(x.shape) for name, x in inputs.items()})
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        for name, x in inputs.items():
            request.set_tensor(name, openvino.Tensor(x, shared_memory=True))
        run = partial(request.infer, share_inputs=True, share_outputs=True)
        return Running(run, lambda results: list(results.to_tuple()))

    return Ready(openvino.__version__.split("-")[0], open_model)
