"""Random expressions of constants that are too large to be folded early, and so get layouts."""

import os
import random

import numpy as np
import pytest

import graft
from helpers import normal
from onnx_models import assert_same, model_of, run_onnxruntime

SEEDS = max(8, int(os.environ.get("GRAFT_TEST_SEEDS", "0")) // 20)
N = 576  # A square of floats is then over 1 MiB.

# Each makes a square `{out}` of a square `{w}`.
MOVES = [
    "{out} = Transpose({w})",
    "{out} = Mul({w}, row)",
    "{out} = Add({w}, square)",
    "{out} = Abs({w})",
    "{out}a = Reshape({w}, cube) {out}b = Transpose<perm=[1,0,2]>({out}a)"
    " {out} = Reshape({out}b, flat)",
    "{out}a = Reshape({w}, cube) {out}b = Mul({out}a, blocks) {out} = Reshape({out}b, flat)",
    "{out}a, {out}b = Split<axis=1, num_outputs=2>({w}) {out} = Concat<axis=1>({out}b, {out}a)",
    "{out}a = ReduceMax({w}, last) {out} = Sub({w}, {out}a)",
    "{out} = Gather<axis=1>({w}, order)",
    "{out} = Pad({w}, shift)",
]
STARTS = [
    "a = Expand(blocks, cube) w0 = Reshape(a, flat)",
    "w0 = Expand(row, flat)",
    "a = Transpose(row) w0 = Mul(a, row)",
]
USES = [
    "y = MatMul(x, {w})",
    "y = Gemm<transB=1>(x, {w})",
    "y = MatMul(x, {w}) y1 = Gemm<transB=1>(x, {w})",
    "t = Transpose(x) y = MatMul({w}, t)",
    "i = Reshape(x, image) k = Reshape({w}, filters) y = Conv(i, k)",
    "i = Reshape(x, image) k = Reshape({w}, filters) y = ConvTranspose(i, k)",
    "y = MatMul(x, {w}) y1 = Identity({w})",
]
CONSTANTS = {
    "row": normal(1, N),
    "square": normal(N, N),
    "blocks": normal(N, 24, 1),
    "cube": [N, 24, 24],
    "flat": [N, N],
    "last": [1],
    "order": np.random.default_rng(0).permutation(N),
    "shift": [1, -2, -1, 2],
    "image": [1, N, 2, 2],
    "filters": [N, N, 1, 1],
}


@pytest.mark.parametrize("provider", ["generated", "library"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_against_onnxruntime(seed, provider):
    dice = random.Random(seed)
    lines = [dice.choice(STARTS)]
    for i in range(dice.randrange(4)):
        lines.append(dice.choice(MOVES).format(w=f"w{i}", out=f"w{i + 1}"))
    lines.append(dice.choice(USES).format(w=f"w{len(lines) - 1}"))
    inputs = {"x": normal(4, N)}
    model = model_of("\n".join(lines), inputs, **CONSTANTS)
    session = graft.Session(model.SerializeToString(), provider=provider)
    assert_same(session.run(None, inputs), run_onnxruntime(model, inputs))
