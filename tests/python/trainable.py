"""Small models to train, and data that they can learn."""

import numpy as np

from helpers import normal, onnx_bytes


def mlp(dropout=0.0):
    """From x [batch, 16] to four classes, with batch norm."""
    return onnx_bytes(
        """mlp (float[batch, 16] x) => (float[batch, 4] logits) {
            sums = Gemm<transB = 1>(x, w0, b0)
            normed = BatchNormalization(sums, scale, shift, mean, variance)
            active = Relu(normed)
            features = Dropout(active, rate)
            scores = MatMul(features, w1)
            logits = Mul(scores, half)
        }""",
        w0=0.25 * normal(32, 16, seed=1),
        b0=np.zeros(32, np.float32),
        scale=np.ones(32, np.float32),
        shift=np.zeros(32, np.float32),
        mean=np.zeros(32, np.float32),
        variance=np.ones(32, np.float32),
        w1=0.25 * normal(32, 4, seed=2),
        rate=np.float32(dropout),
        half=np.float32([0.5]),
    )


PARAMETERS = ["w0", "b0", "scale", "shift", "w1"]


def batch(seed, size=32):
    x = normal(size, 16, seed=100 + seed)
    return {"x": x}, x[:, :4].argmax(1)


def train(trainer, steps, first=0):
    return [trainer.step(*batch(seed)) for seed in range(first, first + steps)]


def assert_identical(ours, theirs):
    assert ours.keys() == theirs.keys()
    assert [name for name in ours if ours[name].tobytes() != theirs[name].tobytes()] == []
