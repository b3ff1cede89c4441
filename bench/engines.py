"""Opening a model in either engine. Each is imported on demand, so one can be measured alone."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Options = dict[str, str]
Opener = Callable[[Path, Options], Any]


def graft_opener() -> Opener:
    import graft

    return lambda model, options: graft.Session(model, **options)


def onnxruntime_opener() -> Opener:
    import onnxruntime as ort

    def open_session(model: Path, options: Options) -> Any:
        settings = ort.SessionOptions()
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        settings.intra_op_num_threads = int(options["threads"])
        settings.add_session_config_entry("session.intra_op.allow_spinning", "1")
        settings.log_severity_level = 3
        return ort.InferenceSession(model, settings, providers=["CPUExecutionProvider"])

    return open_session


OPENERS = {"graft": graft_opener, "onnxruntime": onnxruntime_opener}


def read_inputs(model: Path) -> Arrays:
    with np.load(model.with_suffix(".in.npz")) as archive:
        return dict(archive)


def relative_error(actual: list[NDArray[Any]], expected: list[NDArray[Any]]) -> float:
    """The worst difference in any output, over that output's largest value. NaN gives infinity."""
    if [(a.shape, a.dtype) for a in actual] != [(e.shape, e.dtype) for e in expected]:
        return np.inf
    errors = [
        np.abs(a.astype(np.float64) - e).max(initial=0) / (np.abs(e).max(initial=0) or 1)
        for a, e in zip(actual, expected, strict=True)
    ]
    return np.inf if np.isnan(errors).any() else float(max(errors))
