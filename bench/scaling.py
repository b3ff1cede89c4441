"""Shows that compile time and memory grow linearly with a model's nodes.

Exits with 1 if the time or memory for each node grows by more than half from the smallest graph to
the largest. The kernels are cached beforehand, so the C compiler's time is left out.
Each figure is that of the fastest of three runs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

WIDTH = 16
MOST_GROWTH = 1.5


class Builder:
    """A model from `x`, f32[batch, WIDTH]."""

    def __init__(self) -> None:
        self.graph = helper.make_graph([], "scaling", [], [])
        self.graph.input.append(
            helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", WIDTH])
        )
        self.chance = np.random.default_rng(0)

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def constant(self, value: ArrayLike) -> str:
        name = f"w{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def weight(self, *shape: int) -> str:
        return self.constant(self.chance.standard_normal(shape, np.float32) / WIDTH)

    def full(self, nodes: int) -> bool:
        return len(self.graph.node) >= nodes


def chain(b: Builder, nodes: int) -> str:
    """Elementwise ops, all of which could fuse."""
    x = "x"
    while not b.full(nodes):
        x = b.node("Add", b.node("Tanh", x), "x")
    return x


def layers(b: Builder, nodes: int) -> str:
    """Residual blocks with their own weights, and the shape arithmetic that exporters write."""
    x = "x"
    while not b.full(nodes):
        batch = b.node("Gather", b.node("Shape", x), b.constant([0]))
        heads = b.node("Reshape", x, b.node("Concat", batch, b.constant([4, -1]), axis=0))
        mixed = b.node("Reshape", b.node("Softmax", heads), b.node("Shape", x))
        hidden = b.node("Relu", b.node("MatMul", mixed, b.weight(WIDTH, WIDTH)))
        x = b.node("LayerNormalization", b.node("Add", x, hidden), b.weight(WIDTH))
    return x


def branches(b: Builder, nodes: int) -> str:
    """All are alive at once, and are joined by one node."""
    parts = []
    while not b.full(nodes):
        parts.append(b.node("Relu", b.node("MatMul", "x", b.weight(WIDTH, WIDTH))))
    return b.node("Concat", *parts, axis=1)


def unrolled(b: Builder, nodes: int) -> str:
    """A recurrent cell with one shared weight, and a table that each step derives from the last."""
    x, weight, table = "x", b.weight(WIDTH, WIDTH), b.weight(300, WIDTH)
    while not b.full(nodes):
        table = b.node("Neg", b.node("Abs", table))
        row = b.node("Gather", table, b.constant(0))
        x = b.node("Tanh", b.node("Add", b.node("MatMul", x, weight), row))
    return x


def stages(b: Builder, nodes: int) -> str:
    """Every hundredth node has a size that depends on data."""
    x = "x"
    while not b.full(nodes):
        largest = b.node("ReduceMax", x, b.constant([1]), keepdims=0)
        x = b.node("Compress", x, b.node("Less", largest, b.constant(np.float32(1e9))), axis=0)
        for _ in range(48):
            x = b.node("Tanh", b.node("MatMul", x, b.weight(WIDTH, WIDTH)))
    return x


GRAPHS: dict[str, Callable[[Builder, int], str]] = {
    make.__name__: make for make in (chain, layers, branches, unrolled, stages)
}


def write_model(kind: str, nodes: int, path: Path) -> None:
    b = Builder()
    b.graph.output.append(helper.make_empty_tensor_value_info(GRAPHS[kind](b, nodes)))
    model = helper.make_model(b.graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    path.write_bytes(model.SerializeToString())


def first_run(model: Path) -> tuple[float, float]:
    """The CPU seconds and peak megabytes of a process that loads a model and runs it once."""
    graft = Path(sys.executable).with_name("graft")
    cache = f"cache_dir={model.parent / 'kernels'}"
    flags = ["--json", "--runs", "1", "--threads", "1", "--set", cache]
    before = os.times()
    output = subprocess.run([graft, "bench", model, *flags], capture_output=True, check=True)
    after = os.times()
    seconds = sum(after[2:4]) - sum(before[2:4])
    return seconds, json.loads(output.stdout)["peak_memory_bytes"] / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(GRAPHS), help=", ".join(GRAPHS))
    parser.add_argument("--nodes", type=int, nargs="+", default=[5000, 15000, 50000])
    arguments = parser.parse_args()
    counts = arguments.nodes

    print("| graph |", *(f"{count:,} nodes |" for count in counts), "growth for each node |")
    print("|---" * (len(counts) + 2) + "|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.onnx")
        for kind in arguments.kinds:
            costs = []
            for count in counts:
                write_model(kind, count, model)
                first_run(model)
                costs.append(min(first_run(model) for _ in range(3)))
            growth = np.divide(costs[-1], costs[0]) * counts[0] / counts[-1]
            cells = (f"{seconds:.2f} s, {megabytes:.0f} MB |" for seconds, megabytes in costs)
            print(f"| {kind} |", *cells, f"{growth[0]:.2f}, {growth[1]:.2f} |", flush=True)
            worst = max(worst, *growth)
    return 0 if worst <= MOST_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
