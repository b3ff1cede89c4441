"""Has Paddle save models, with inputs of two sizes and the outputs that it gives for them.

It runs in Paddle's own environments: a 3.x release writes model.json, and a 2.x model.pdmodel.

    python save.py FOLDER MODULE [NAME ...]
"""

import importlib
import sys
from pathlib import Path

import numpy as np
import paddle

# What the letters in a shape stand for, the first time and the second.
SIZES = [
    {"n": 2, "k": 5, "h": 8, "w": 12, "H": 96, "W": 96},
    {"n": 3, "k": 7, "h": 14, "w": 10, "H": 128, "W": 160},
]


def example(spec, sizes, random):
    """A spec is "n,4,h,w", of normal floats, or "int64 n,k" with numbers from 0 to 3."""
    dtype, _, axes = spec.rpartition(" ")
    shape = [sizes.get(axis) or int(axis) for axis in axes.split(",") if axis]
    return (
        random.integers(0, 4, shape).astype(dtype)
        if dtype
        else random.normal(size=shape).astype("f")
    )


def declaration(spec, name):
    dtype, _, axes = spec.rpartition(" ")
    shape = [int(axis) if axis.isdigit() else None for axis in axes.split(",") if axis]
    return paddle.static.InputSpec(shape, dtype or "float32", name)


def flat(results):
    if isinstance(results, (list, tuple)):
        return [x for each in results for x in flat(each)]
    return [results]


def settle(layer, specs, random):
    """Gives the norms scales and statistics of their own, which also keeps deep networks alive."""
    norms = [each for each in layer.sublayers(True) if "Norm" in type(each).__name__]
    for norm in norms:
        for weight in norm.parameters():
            weight.set_value(weight.numpy() + random.uniform(0, 0.2, weight.shape).astype("f"))
        norm._momentum = 0.0
    if any("BatchNorm" in type(norm).__name__ for norm in norms):
        layer(*(paddle.to_tensor(example(spec, SIZES[1], random)) for spec in specs))
    for norm in norms:
        norm._momentum = 0.9
        if hasattr(norm, "_variance"):
            norm._variance.set_value(norm._variance.numpy() + np.float32(0.1))


def save(folder, make, specs):
    paddle.seed(0)
    random = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    layer = make()
    with paddle.no_grad():
        settle(layer, specs, random)
        layer.eval()
        for number, sizes in enumerate(SIZES):
            inputs = {f"x{i}": example(spec, sizes, random) for i, spec in enumerate(specs)}
            outputs = flat(layer(*map(paddle.to_tensor, inputs.values())))
            np.savez(folder / f"in{number}.npz", **inputs)
            np.savez(folder / f"out{number}.npz", *(y.numpy() for y in outputs))
    declared = [declaration(spec, f"x{i}") for i, spec in enumerate(specs)]
    paddle.jit.save(layer, str(folder / "model"), declared)


if __name__ == "__main__":
    folder, module, *names = sys.argv[1:]
    cases = importlib.import_module(module).CASES
    for name in names or cases:
        print(name, flush=True)
        with paddle.utils.unique_name.guard():
            save(Path(folder, name), *cases[name])
