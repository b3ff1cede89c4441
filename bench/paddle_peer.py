"""Paddle Inference with oneDNN. As a script, it saves a model: `paddle_peer.py PREFIX`."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import inference

from engines import read_inputs
from job import Job, Ready, Running


def save(prefix: Path) -> None:
    """With fixed sizes, which suit Paddle best."""
    paddle.seed(0)
    if prefix.name == "encoder":
        layer = paddle.nn.TransformerEncoderLayer(768, 12, 3072, activation="gelu")
        model, shape = paddle.nn.TransformerEncoder(layer, 6), [1, 128, 768]
    else:
        model, shape = getattr(paddle.vision.models, prefix.name)(), [1, 3, 224, 224]
    random = np.random.default_rng(0)
    # Without statistics of its own, a deep network's activations vanish or explode.
    for _ in range(30 if prefix.name != "encoder" else 0):
        with paddle.no_grad():
            model(paddle.to_tensor(random.standard_normal((2, 3, 64, 64), np.float32)))
    model.eval()
    paddle.jit.save(model, str(prefix), [paddle.static.InputSpec(shape, name="x")])
    np.savez(prefix.with_suffix(".in.npz"), x=random.standard_normal(shape, np.float32))


def prepare(job: Job) -> Ready:
    inputs = read_inputs(job.model)

    def open_model() -> Running:
        config = inference.Config(str(job.model), str(job.model.with_suffix(".pdiparams")))
        config.disable_glog_info()
        config.enable_mkldnn()
        config.set_cpu_math_library_num_threads(job.threads)
        predictor = inference.create_predictor(config)
        for name, x in inputs.items():
            predictor.get_input_handle(name).copy_from_cpu(x)

        def outputs(_: Any) -> list[Any]:
            names = predictor.get_output_names()
            return [predictor.get_output_handle(name).copy_to_cpu() for name in names]

        return Running(predictor.run, outputs)

    return Ready(paddle.__version__, open_model)


if __name__ == "__main__":
    save(Path(sys.argv[1]))
