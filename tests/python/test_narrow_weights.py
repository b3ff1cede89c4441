"""Weights that a file holds in 16, 8 or 4 bits stay that small on the cpu device."""

import numpy as np
import pytest

import graft
from helpers import normal
from onnx_models import assert_same, model_of, run_onnxruntime

K, N = 500, 300
BLOCKS = -(-K // 32)


def numbers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(0).integers(limits.min, limits.max + 1, shape).astype(dtype)


def nbits(bits):
    return (
        f"y = com.microsoft.MatMulNBits<K={K}, N={N}, bits={bits}, block_size=32>(x, w, s, z)",
        {
            "w": numbers(np.uint8, N, BLOCKS, 4 * bits),
            "s": normal(N, BLOCKS),
            "z": numbers(np.uint8, N, BLOCKS * bits // 8),
        },
        bits / 8 + 8 / 32,
    )


CASES = {
    "f16": (
        "v = Cast<to=1>(w) y = Gemm<transB=1>(x, v)",
        {"w": normal(N, K).astype(np.float16)},
        2,
    ),
    "int8 by column": (
        "v = DequantizeLinear(w, s) y = MatMul(x, v)",
        {"w": numbers(np.int8, K, N), "s": normal(N)},
        1,
    ),
    "uint8 in blocks": (
        "v = DequantizeLinear<axis=0, block_size=32>(w, s, z) y = MatMul(x, v)",
        {"w": numbers(np.uint8, K, N), "s": normal(BLOCKS, N), "z": numbers(np.uint8, BLOCKS, N)},
        1 + 8 / 32,
    ),
    "MatMulNBits of 4": nbits(4),
    "MatMulNBits of 8": nbits(8),
}


@pytest.mark.parametrize("name", CASES)
def test_a_product(name):
    body, weights, bytes_each = CASES[name]
    for rows in (20, 1):
        inputs = {"x": normal(rows, K)}
        model = model_of(body, inputs, opset=21, **weights)
        session = graft.Session(model.SerializeToString())
        assert_same(session.run(None, inputs), run_onnxruntime(model, inputs))
    floats = graft.Session(model_of("y = MatMul(x, w)", inputs, w=normal(K, N)).SerializeToString())
    floats.run(None, inputs)
    saved = floats.explain()["peak_bytes"] - session.explain()["peak_bytes"]
    assert saved > 0.8 * (4 - bytes_each) * K * N
