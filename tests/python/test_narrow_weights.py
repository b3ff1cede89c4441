"""Weights that a file holds in 16, 8 or 4 bits stay that small on the cpu device."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import graft
from helpers import normal
from onnx_models import assert_same, model_of, run, run_onnxruntime

K, N = 500, 300
BLOCKS = -(-K // 32)


def numbers(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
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
    "int4 in blocks": (
        "v = DequantizeLinear<axis=0, block_size=32>(w, s) y = MatMul(x, v)",
        {"w": numbers(ml_dtypes.int4, K, N), "s": normal(BLOCKS, N)},
        0.5 + 8 / 32,
    ),
    "uint4, transposed": (
        "v = DequantizeLinear<axis=0>(w, s, z) y = Gemm<transB=1>(x, v)",
        {"w": numbers(ml_dtypes.uint4, N, K), "s": normal(N), "z": numbers(ml_dtypes.uint4, N)},
        0.5,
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


@pytest.mark.parametrize("name", CASES)
def test_mixed_precision_does_not_widen_them(name):
    body, weights, _ = CASES[name]
    inputs = {"x": normal(20, K)}
    model = model_of(body, inputs, opset=21, **weights).SerializeToString()
    sessions = [graft.Session(model, precision=mode) for mode in ("keep", "mixed_bf16")]
    for session in sessions:
        session.run(None, inputs)
    kept, mixed = (session.explain() for session in sessions)
    if any("widening_matmul" in step["ops"] for step in mixed["steps"]):
        pytest.skip("this processor multiplies bf16")
    assert mixed["peak_bytes"] <= 1.1 * kept["peak_bytes"]


@pytest.mark.parametrize(
    ("depth", "columns", "body"),
    [
        (33, 200, "y = MatMulInteger(x, w)"),
        (32, 5000, "y = MatMulInteger(x, w, zero, zeros)"),
        (
            32,
            5000,
            "a = DequantizeLinear(x, step, zero) b = DequantizeLinear(w, steps, zeros)"
            "y = MatMul(a, b)",
        ),
    ],
)
def test_bytes_are_multiplied_as_bytes(depth, columns, body):
    inputs = {"x": numbers(np.uint8, 9, depth)}
    model = model_of(
        body,
        inputs,
        w=numbers(np.int8, depth, columns) // 2,
        zero=np.uint8(7),
        zeros=np.zeros(columns, np.int8),
        step=np.float32(0.5),
        steps=normal(columns),
    )
    session = graft.Session(model.SerializeToString())
    assert_same(session.run(None, inputs), run_onnxruntime(model, inputs))
    if "avx512_vnni" in Path("/proc/cpuinfo").read_text():
        assert any("byte_matmul" in step["ops"] for step in session.explain()["steps"])


def test_a_zero_point_whose_cast_changes_it():
    inputs = {"x": numbers(np.uint8, 2, 4)}
    model = model_of(
        "a = DequantizeLinear(x, step, three) wide = Cast<to=1>(w) unsigned = Cast<to=2>(zeros)"
        "zero = Cast<to=1>(unsigned) centred = Sub(wide, zero) b = Mul(centred, step)"
        "y = MatMul(a, b)",
        inputs,
        w=numbers(np.int8, 4, 20_000),
        zeros=np.full((1, 20_000), -1, np.int8),
        three=np.uint8(3),
        step=np.float32(0.5),
    )
    assert_same(run(model, inputs, "cpu"), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("provider", ["generated", "library"])
@pytest.mark.parametrize(
    ("product", "x", "kernel"),
    [
        ("MatMul", (1, 768), ()),
        ("Gemm<transB=1>", (1, 768), ()),
        ("Conv", (1, 768, 2, 2), (1, 1)),
    ],
)
def test_scales_that_are_too_many_to_be_folded_early(product, x, kernel, provider):
    """So they are given layouts, like anything that is computed in a run."""
    inputs = {"x": normal(*x)}
    model = model_of(
        f"v = DequantizeLinear<axis=1, block_size=24>(w, s) y = {product}(x, v)",
        inputs,
        opset=21,
        w=numbers(np.int8, 768, 768, *kernel),
        s=normal(768, 32, *kernel) / 128,
    )
    session = graft.Session(model.SerializeToString(), provider=provider)
    assert_same(session.run(None, inputs), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_an_odd_count_of_nibbles(dtype):
    inputs = {"x": normal(3, 5)}
    model = model_of(
        "v = DequantizeLinear(w, s, z) y = Add(x, v)",
        inputs,
        opset=21,
        w=numbers(dtype, 3, 5),
        s=normal(5),
        z=numbers(dtype, 5),
    )
    assert_same(run(model, inputs, "cpu"), run_onnxruntime(model, inputs))


def test_nothing_is_quantised_to_four_bits():
    inputs = {"x": normal(3)}
    model = model_of(
        "y = QuantizeLinear(x, s, z)", inputs, opset=21, s=np.float32(1), z=numbers(ml_dtypes.int4)
    )
    with pytest.raises(graft.Error, match="'z' has integers of 4 bits"):
        run(model, inputs)
