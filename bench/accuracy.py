"""How an engine's outputs are judged. Each check has a measure of error, and a bound on it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from engines import Outputs, read_outputs, relative_error


class Standard(NamedTuple):
    error_of: Callable[[Outputs], float]
    bound: float


def rms_error(actual: Outputs, expected: Outputs) -> float:
    """The worst output's root mean square difference, over its own. All zeros give 1."""
    if relative_error(actual, expected) == np.inf:
        return np.inf
    return max(
        float(np.linalg.norm(a.astype(np.float64) - e) / (np.linalg.norm(e) or 1))
        for a, e in zip(actual, expected, strict=True)
    )


@dataclass(frozen=True)
class Exact:
    """No element is further from ONNX Runtime's than 1e-4 of the largest."""

    def standard(self, model: Path, onnxruntime: Outputs) -> Standard:
        return Standard(lambda outputs: relative_error(outputs, onnxruntime), 1e-4)


@dataclass(frozen=True)
class Rounded:
    """Near to ONNX Runtime's fp32, for an engine that was told to round."""

    bound: float

    def standard(self, model: Path, onnxruntime: Outputs) -> Standard:
        return Standard(lambda outputs: rms_error(outputs, onnxruntime), self.bound)


@dataclass(frozen=True)
class AsQuantised:
    """About as near to the model before quantising as ONNX Runtime is.

    Two right engines cannot be held to each other. One value that rounds to the other quantum
    flips more in each layer, until they differ by nearly the whole noise of quantising.
    """

    def standard(self, model: Path, onnxruntime: Outputs) -> Standard:
        exact = read_outputs(model.with_suffix(".exact.npz"))
        # The cap keeps a model that quantising has ruined from passing any outputs at all.
        bound = min(1.25 * rms_error(onnxruntime, exact), 0.2)
        return Standard(lambda outputs: rms_error(outputs, exact), bound)


Check = Exact | Rounded | AsQuantised
