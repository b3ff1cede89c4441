"""Opening a model in graft or ONNX Runtime, and reading and comparing arrays.

Each engine is imported on demand, so that one can be measured alone.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Outputs = list[NDArray[Any]]
Options = dict[str, str]
Opener = Callable[[Path, Options], Any]


def graft_opener() -> Opener:
    import graft

    return lambda model, options: graft.Session(model, **options)


def onnxruntime_opener(sizes: dict[str, int] | None = None) -> Opener:
    """`sizes` fixes the named axes that vary, which lets it fold what depends on them."""
    import onnxruntime as ort

    def open_session(model: Path, options: Options) -> Any:
        settings = ort.SessionOptions()
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        settings.intra_op_num_threads = int(options["threads"])
        settings.add_session_config_entry("session.intra_op.allow_spinning", "1")
        settings.log_severity_level = 3
        for name, size in (sizes or {}).items():
            settings.add_free_dimension_override_by_name(name, size)
        return ort.InferenceSession(model, settings, providers=["CPUExecutionProvider"])

    return open_session


OPENERS: dict[str, Callable[[], Opener]] = {
    "graft": graft_opener,
    "onnxruntime": onnxruntime_opener,
}


def read_inputs(model: Path) -> Arrays:
    with np.load(model.with_suffix(".in.npz")) as archive:
        return dict(archive)


def read_outputs(path: Path) -> Outputs:
    with np.load(path) as archive:
        return list(archive.values())


def relative_error(actual: Outputs, expected: Outputs) -> float:
    """The worst difference in any output, over that output's largest value. NaN gives infinity."""
    if [(a.shape, a.dtype) for a in actual] != [(e.shape, e.dtype) for e in expected]:
        return np.inf
    errors = [
        np.abs(a.astype(np.float64) - e).max(initial=0) / (np.abs(e).max(initial=0) or 1)
        for a, e in zip(actual, expected, strict=True)
    ]
    return np.inf if np.isnan(errors).any() else float(max(errors))
