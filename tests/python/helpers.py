"""Small models and comparisons for the Python tests."""

import os
from pathlib import Path

import numpy as np
from onnx import numpy_helper, parser

ROOT = Path(__file__).resolve().parents[2]
GRAFT = ROOT / "build" / "bin" / "graft"
EXPORTED = ROOT / os.environ.get("GRAFT_TEST_MODELS", "build/models")

ONNX_TYPES = {
    "bool": "bool",
    "float16": "float16",
    "float32": "float",
    "float64": "double",
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
"""By NumPy's name."""


def onnx_bytes(graph, **weights):
    """A model from a graph in ONNX's text syntax, and its initializers."""
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model.SerializeToString()


def identity_graph(element, rank):
    axes = f"[{', '.join(f'n{axis}' for axis in range(rank))}]" if rank else ""
    return f"copy ({element}{axes} x) => ({element}{axes} y) {{ y = Identity(x) }}"


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_close(actual, expected):
    """Within 1e-4 of the largest expected value."""
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


_HIDDEN, _SCORES = normal(4, 48, seed=1), normal(48, 3, seed=2)

CLASSIFIER = onnx_bytes(
    """classifier (float[batch, 4] x) => (float[batch, 3] logits) {
        sums = MatMul(x, hidden)
        features = Tanh(sums)
        logits = MatMul(features, scores)
    }""",
    hidden=_HIDDEN,
    scores=_SCORES,
)


def classify(x):
    """What `CLASSIFIER` computes."""
    return np.tanh(x @ _HIDDEN) @ _SCORES


def set_all(**options):
    """As flags. Two underscores stand for a dot."""
    return [f"--set={name.replace('__', '.')}={value}" for name, value in options.items()]


def ascend_files(kind):
    """Published ones, if they are at hand."""
    return sorted((ROOT.parent / "shared/data/ascend-config" / kind).glob("*"))
