"""Times `graft formats` on large kernels, in the shapes that a depth-first search finds hardest."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Tensor = dict[str, Any]


class Kernel:
    def __init__(self) -> None:
        self.inputs: list[Tensor] = []
        self.ops: list[dict[str, Any]] = []
        self.count = 0

    def tensor(self, **fields: object) -> Tensor:
        self.count += 1
        return {
            "tensor_name": f"t{self.count}",
            "shape": [32, 32],
            "data_type": "float16",
            **fields,
        }

    def input(self, **fields: object) -> Tensor:
        self.inputs.append(self.tensor(**fields))
        return self.inputs[-1]

    def constant(self) -> Tensor:
        return self.tensor(shape=[1], value=0.5)

    def op(self, name: str, *operands: Tensor) -> Tensor:
        result = self.tensor()
        self.ops.append({"name": name, "input_desc": [operands], "output_desc": [result]})
        return result


def deep(k: Kernel, ops: int) -> list[Tensor]:
    x = k.input()
    for _ in range(ops):
        x = k.op("Tanh", x)
    return [x]


def wide(k: Kernel, ops: int) -> list[Tensor]:
    """The branches are independent until the second half joins them."""
    total, *branches = (k.op("Neg", k.input()) for _ in range(ops // 2 + 1))
    for branch in branches:
        total = k.op("Add", total, branch)
    return [total]


def constants(k: Kernel, ops: int) -> list[Tensor]:
    terms = [k.op("Mul", k.constant(), k.constant()) for _ in range(ops // 2)]
    total = k.input()
    for term in terms:
        total = k.op("Add", total, term)
    return [total]


def dead(k: Kernel, ops: int) -> list[Tensor]:
    """No port shows what these ops choose."""
    for _ in range(ops - 1):
        k.op("Neg", k.constant())
    return deep(k, 1)


def conflict(k: Kernel, ops: int) -> list[Tensor]:
    """Only the last op shows that there is no answer."""
    return [k.op("Reshape", k.op("MatMul", *wide(k, ops - 2), k.input()))]


def apart(k: Kernel, ops: int) -> list[Tensor]:
    """The choices of five chains multiply."""
    return [deep(k, ops // 5)[0] for _ in range(5)]


def boundless(k: Kernel, ops: int) -> list[Tensor]:
    """Its answer is too large to print."""
    return [deep(k, 1)[0] for _ in range(ops)]


def measure(build: Callable[[Kernel, int], list[Tensor]], ops: int) -> str:
    k = Kernel()
    outputs = build(k, ops)
    with tempfile.NamedTemporaryFile("w", suffix=".info") as file:
        json.dump({"input_desc": [k.inputs], "op_desc": k.ops, "output_desc": outputs}, file)
        file.flush()
        start = time.perf_counter()
        command = [str(Path(sys.executable).parent / "graft"), "formats", file.name]
        result = subprocess.run(command, capture_output=True, text=True)
        elapsed = time.perf_counter() - start
    if result.returncode not in (0, 2):
        sys.exit(result.stderr)
    answer = json.loads(result.stdout or "{}")
    found = answer["output0"]["dtype"].count(",") + 1 if answer else "refused"
    return f"| {build.__name__} | {len(k.ops)} | {found} | {elapsed * 1e3:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, default=500)
    ops = parser.parse_args().ops
    print("| kernel | ops | combinations | ms |\n|---|--:|--:|--:|")
    for build in (deep, wide, constants, dead, conflict, apart, boundless):
        print(measure(build, ops))


if __name__ == "__main__":
    main()
