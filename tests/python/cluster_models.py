"""A CNN and a small GPT, and how one process or one rank trains them."""

import numpy as np

import graft
from graft import ops
from helpers import normal, onnx_bytes

WORDS, WIDTH, HEADS, TOKENS = 23, 16, 4, 6


def cnn():
    """With batch norm, dropout, a skip connection, and a weight that gets no gradient."""
    ones, zeros = np.ones(6, np.float32), np.zeros(6, np.float32)
    return onnx_bytes(
        """cnn (float[batch, 2, 6, 6] x) => (float[batch, 5] logits) {
            first = Conv<pads = [1, 1, 1, 1]>(x, k0)
            normed = BatchNormalization(first, scale, shift, mean, variance)
            active = Relu(normed)
            second = Conv<pads = [1, 1, 1, 1]>(active, k1, c1)
            bent = Tanh(second)
            joined = Add(bent, active)
            pooled = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(joined)
            flat = Flatten(pooled)
            sums = Gemm<transB = 1>(flat, w0, b0)
            hidden = Tanh(sums)
            kept = Dropout(hidden, rate)
            logits = Gemm(kept, w1, b1)
        }""",
        k0=0.3 * normal(6, 2, 3, 3, seed=1),
        k1=0.2 * normal(6, 6, 3, 3, seed=2),
        c1=zeros,
        scale=ones,
        shift=zeros,
        mean=zeros,
        variance=ones,
        w0=0.2 * normal(12, 54, seed=3),
        b0=np.zeros(12, np.float32),
        w1=0.3 * normal(12, 5, seed=4),
        b1=np.zeros(5, np.float32),
        unused=normal(3, 7, seed=5),
        rate=np.float32(0.2),
    )


def gpt(p, ids):
    """The embedding is tied, and every layer reads the positions again."""
    batch = ids.shape[0]
    mask = np.triu(np.full((TOKENS, TOKENS), -1e4, np.float32), 1)
    x = ops.dropout(p["words"][ids] + p["positions"], 0.1)
    first = x
    for layer in "01":
        joint = ops.layer_norm(x, p["scale" + layer], p["shift" + layer]) @ p["qkv" + layer]
        q, k, v = (
            joint[..., i * WIDTH : (i + 1) * WIDTH]
            .reshape(batch, TOKENS, HEADS, -1)
            .transpose(0, 2, 1, 3)
            for i in range(3)
        )
        weights = ops.dropout(ops.softmax(q @ k.transpose(0, 1, 3, 2) * 0.5 + mask), 0.1)
        x = x + (weights @ v).transpose(0, 2, 1, 3).reshape(batch, TOKENS, WIDTH) @ p["out" + layer]
        x = x + ops.gelu(x @ p["up" + layer] + p["bias" + layer]) @ p["down" + layer]
    return (x + first * ops.stop_gradient(p["gate"])) @ p["words"].transpose(1, 0)


def gpt_weights():
    shapes = {
        "words": (WORDS, WIDTH),
        "positions": (TOKENS, WIDTH),
        "gate": (WIDTH,),
        "unused": (5,),
    }
    for layer in "01":
        each = {
            "scale": (WIDTH,),
            "shift": (WIDTH,),
            "qkv": (WIDTH, 3 * WIDTH),
            "out": (WIDTH, WIDTH),
        }
        each |= {"up": (WIDTH, 24), "bias": (24,), "down": (24, WIDTH)}
        shapes |= {name + layer: shape for name, shape in each.items()}
    return {name: 0.3 * normal(*shape, seed=i) for i, (name, shape) in enumerate(shapes.items())}


def batch(model, step, size=16):
    if model == "cnn":
        x = normal(size, 2, 6, 6, seed=100 + step)
        return {"x": x}, x[:, 0, 0, :5].argmax(1)
    ids = np.random.default_rng(step).integers(WORDS, size=(size, TOKENS))
    return {"ids": ids}, np.where(ids % 5 == 0, -100, (ids * 7) % WORDS)


def share(trainer, inputs, labels):
    rows = np.array_split(np.arange(len(labels)), trainer.replicas)[trainer.replica]
    return {name: x[rows] for name, x in inputs.items()}, labels[rows]


def make(model, strategy=None, optimizer="SGD", **how):
    keywords = {"lr": 0.05, "momentum": 0.9} if optimizer == "SGD" else {"lr": 0.01, "eps": 1e-3}
    return graft.Trainer(
        *((cnn(),) if model == "cnn" else (gpt, gpt_weights())),
        optimizer=getattr(graft.optim, optimizer)(weight_decay=0.01, **keywords),
        strategy=graft.Strategy(**strategy or {}),
        **how,
    )


def train(trainer, model, steps, size=16):
    """Up to that step. It gives the losses."""
    return [
        trainer.step(*share(trainer, *batch(model, step, size)))
        for step in range(trainer.progress.batches, steps)
    ]


def outcome(model, size=16, **how):
    """All that ten steps lead to. The outputs show the running statistics."""
    trainer = make(model, **how)
    losses = train(trainer, model, 10, size)
    inputs, labels = batch(model, 99, 4)
    seen = {"losses": np.array(losses), "loss": np.array(trainer.evaluate(inputs, labels))}
    return trainer.parameters() | seen | {"outputs": trainer.predict(inputs)[0]}
