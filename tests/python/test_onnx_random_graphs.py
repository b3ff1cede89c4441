"""On random ONNX graphs, the cpu device gives what ONNX Runtime gives without its optimiser."""

import os
import random

import numpy as np
import pytest

import graft
from helpers import ROOT, normal
from onnx_models import floats, model_of, run_onnxruntime

SEEDS = max(60, int(os.environ.get("GRAFT_TEST_SEEDS", "0")) // 4)


class Builder:
    """Grows a graph of continuous functions on images [batch, channels, height, width].

    Each move takes a value and its last three sizes, and gives the same for its result.
    """

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.weights = [], {}
        self.shape = tuple(self.random.choice([1, 2, 3, 4, 7, 8, 17]) for _ in range(3))
        self.values = [("x", self.shape)]
        moves = [getattr(self, name) for name in dir(self) if name.startswith("move_")]
        for _ in range(self.random.randint(3, 8)):
            x, shape = self.one_of(self.values[-1], self.values[-1], self.one_of(*self.values))
            y, shape = self.one_of(*moves)(x, *shape)
            if np.prod(shape) < 20_000:
                self.values.append((y, shape))
        for i, name in enumerate({self.values[-1][0]: 0, self.one_of(*self.values)[0]: 0}):
            self.lines.append(f"y{i} = Identity({name})")

    def one_of(self, *choices):
        return self.random.choice(choices)

    def op(self, op, *inputs):
        """A float stands for an f32 scalar, and a list or an array for itself."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.lines.append(f"v{len(self.lines)} = {op}({', '.join(names)})")
        return f"v{len(self.lines) - 1}"

    def constant(self, x):
        name = f"w{len(self.weights)}"
        self.weights[name] = np.float32(x) if isinstance(x, float) else x
        return name

    def noise(self, *shape, depth=1):
        return normal(*shape, seed=self.random.randrange(1000)) / np.float32(depth**0.5)

    def move_unary(self, x, *shape):
        ops = (
            "Neg Abs Relu Tanh Sigmoid Erf Sin Atan Elu Softplus Softsign HardSwish LeakyRelu Gelu"
        )
        return self.op(self.one_of(*ops.split()), x), shape

    def move_binary(self, x, *shape):
        twin = self.one_of(*(name for name, own in self.values if own == shape))
        other = self.one_of(twin, twin, self.noise(*(self.one_of(1, n) for n in shape)))
        op = self.one_of("Add", "Sub", "Mul", "Max", "Min")
        return self.op(op, x, self.op("Tanh", other) if op == "Mul" else other), shape

    def move_gelu(self, x, *shape):
        curve = self.op("Erf", self.op("Div", x, self.one_of(2**0.5, 2**0.5, 1.4)))
        gate = self.op("Add", curve, self.one_of(1.0, 1.0, 0.9))
        factors = self.random.sample([x, gate, 0.5], 3)
        return self.op("Mul", self.op("Mul", *factors[:2]), factors[2]), shape

    def move_norm(self, x, *shape):
        first, second = (self.one_of([-1], [-1], [2, 3], [1]) for _ in range(2))
        centred = self.one_of(x, self.op("Sub", x, self.op("ReduceMean", x, first)))
        squares = self.one_of(self.op("Pow", centred, 2.0), self.op("Mul", centred, centred))
        root = self.op("Sqrt", self.op("Add", self.op("ReduceMean", squares, second), 0.1))
        y = self.op("Mul", self.op("Div", centred, root), self.noise(shape[-1]))
        return self.op("Add", y, self.one_of(x, self.noise(shape[-1]))), shape

    def move_softmax(self, x, *shape):
        first, second = (self.one_of([-1], [-1], [1]) for _ in range(2))
        terms = self.op("Exp", self.op("Sub", x, self.op("ReduceMax", x, first)))
        spelled = self.op("Div", terms, self.op("ReduceSum", terms, second))
        return self.one_of(spelled, self.op(f"LogSoftmax<axis={first[0]}>", x)), shape

    def move_attention(self, x, c, h, w):
        scores = self.op("MatMul", x, self.op("Transpose<perm=[0, 1, 3, 2]>", self.op("Tanh", x)))
        scores = self.op("Div", scores, float(w))
        masked = self.op("Where", np.tri(h, dtype=bool), scores, -1e4)
        scores = self.one_of(scores, masked, self.op("Add", scores, self.noise(h, h)))
        weights = self.op(f"Softmax<axis={self.one_of(-1, -1, -2)}>", scores)
        return self.op("MatMul", weights, x), (c, h, w)

    def move_matmul(self, x, c, h, w):
        n = self.one_of(1, 5, 16, 33)
        return self.op("MatMul", x, self.noise(*self.one_of([], [c]), w, n, depth=w)), (c, h, n)

    def move_conv(self, x, c, h, w):
        groups, k, s = self.one_of(1, c), self.one_of(1, 3), self.one_of(1, 2)
        n = groups * self.one_of(1, 2, 9)
        how = f"<group={groups}, strides=[{s}, {s}], pads={[k // 2] * 4}>"
        if self.one_of(True, False, False):
            y = self.op(f"ConvTranspose{how}", x, self.noise(c, n // groups, k, k, depth=c * k))
            return y, (n, (h - 1) * s + 1, (w - 1) * s + 1)
        y = self.op(f"Conv{how}", x, self.noise(n, c // groups, k, k, depth=c * k), self.noise(n))
        statistics = [self.noise(n), self.noise(n), self.noise(n), abs(self.noise(n)) + 1]
        y = self.one_of(y, self.op("BatchNormalization", y, *statistics))
        return y, (n, (h - 1) // s + 1, (w - 1) // s + 1)

    def move_pool(self, x, c, h, w):
        mode = self.one_of("constant", "edge")
        padded = self.op(f'Pad<mode="{mode}">', x, [0, 0, 1, 0, 0, 0, 0, 1])
        op = self.one_of("MaxPool", "AveragePool")
        y = self.op(f"{op}<kernel_shape=[2, 2], strides=[2, 1]>", padded)
        return y, (c, (h + 1) // 2, w)

    def move_resize(self, x, c, h, w):
        mode = self.one_of("nearest", "linear", "cubic")
        return self.op(f'Resize<mode="{mode}">', x, "", floats(1, 1, 2, 3)), (c, 2 * h, 3 * w)

    def move_transpose(self, x, *shape):
        order = self.random.sample([1, 2, 3], 3)
        y = self.op(f"Transpose<perm={[0, *order]}>", x)
        return y, tuple(shape[axis - 1] for axis in order)

    def move_reshape(self, x, c, h, w):
        shape = self.one_of((w, c, h), (c * h, 1, w), (1, c, h * w))
        return self.op("Reshape", x, [0, -1, *shape[1:]]), shape

    def move_along_an_axis(self, x, *shape):
        axis = self.one_of(1, 2, 3)
        n = shape[axis - 1]
        picks = [self.random.randrange(-n, n) for _ in range(5)]
        y, length = self.one_of(
            (self.op("Slice", x, [-1], [-n - 1], [axis], [-2]), (n + 1) // 2),
            (self.op(f"Concat<axis={axis}>", x, self.op("Neg", x)), 2 * n),
            (self.op(f"Gather<axis={axis}>", x, picks), 5),
            (self.op(self.one_of("ReduceMean", "ReduceMax", "ReduceLogSumExp"), x, [axis]), 1),
            (self.op("Div", self.op("CumSum", x, axis), float(n)), n),
        )
        return y, (*shape[: axis - 1], length, *shape[axis:])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_graphs(seed):
    built = Builder(seed)
    body = "\n".join(built.lines)
    model = model_of(body, {"x": normal(2, *built.shape)}, **built.weights)
    for axis in model.graph.input[0].type.tensor_type.shape.dim[: seed % 2 * 3 + 1]:
        axis.ClearField("dim_value")
    options = {"fallback": "error", "cache_dir": ROOT / "build/test-cache"}
    session = graft.Session(model.SerializeToString(), **options)
    for batch in [2, 5]:
        inputs = {"x": normal(batch, *built.shape, seed=batch)}
        pairs = zip(session.run(None, inputs), run_onnxruntime(model, inputs), strict=True)
        for ours, theirs in pairs:
            bound = 1e-4 * max(1, np.abs(theirs).max())
            np.testing.assert_allclose(ours, theirs, 0, bound, err_msg=body, strict=True)
