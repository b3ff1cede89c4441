"""`op_select_format` by brute force, random kernels for it, and what its caller does next."""

import copy
import random

import numpy as np

from akg_kernels import Kernel
from akg_reference import NZ, attributes_of, constant, inputs_of, tiled

LAYOUTS = ["ND", NZ, "NC1HWC0", "FRACTAL_Z"]
UNARY = ["Abs", "Neg", "Sqrt", "Rsqrt", "Log", "Exp", "Sign", "ReLU", "Tanh", "Round", "FastGeLU"]
BINARY = ["Add", "Sub", "Mul", "Div", "RealDiv", "Mod", "Maximum", "Minimum"]
REDUCTIONS = ["ReduceSum", "ReduceMax", "ReduceMin"]
TAKE_A_PARAMETER = [*REDUCTIONS, "Reshape", "ExpandDims", "BroadcastTo", "Tile"]


def tensors_of(op):
    operands = inputs_of(op)[:1] if op["name"] in TAKE_A_PARAMETER else inputs_of(op)
    return operands + op["output_desc"]


def axes_of(op):
    x, *axis = inputs_of(op)
    listed = constant(axis[0]).tolist() if axis else attributes_of(op)["axis"]
    return [a % len(x["shape"]) for a in listed]


def aligned(shape):
    return len(shape) >= 2 and shape[-1] % 16 == shape[-2] % 16 == 0


def dtype_offers(op, kernel):
    name, tensors = op["name"], tensors_of(op)
    on_910b, vendor = "910B" in kernel["target_info"]["arch"], kernel["enable_cce_lib"]
    declared = [tensor["data_type"] for tensor in tensors]
    if name == "Cast":
        return [declared]
    if name == "BatchMatMul":
        return [["float16"] * len(tensors)] if on_910b and vendor else []
    if name == "MatMul" and on_910b and not vendor:
        return [["float16", "float16"] + ["float32"] * (len(tensors) - 2)]
    offers = [declared, [dtype.replace("float16", "float32") for dtype in declared]]
    large = any(
        t["data_type"] == "float32" and np.max(np.abs(t.get("value", 0))) > 65504 for t in tensors
    )
    if name not in REDUCTIONS and not large:
        offers.append([dtype.replace("float32", "float16") for dtype in declared])
    return offers


def layout_offers(op, kernel):
    name, tensors = op["name"], tensors_of(op)
    a, b, *_ = shapes = [tensor["shape"] or [1] for tensor in tensors]
    every = [[layout] * len(tensors) for layout in LAYOUTS]
    if name in [*UNARY, "Cast", "Assign", "Pow"]:
        return every
    if name == "Reciprocal":
        return every[: 1 + aligned(a)]
    if name in REDUCTIONS:
        axes = axes_of(op) or ([] if attributes_of(op).get("skip_mode") else range(len(a)))
        return every[: 1 + (aligned(a) and all(axis < len(a) - 2 for axis in axes))]
    if name == "MatMul" and not kernel["enable_cce_lib"]:
        if len(tensors) == 3:
            return [every[1]]
        if len(bias := shapes[2]) == 1 and (bias == [1] or bias[0] % 16 == 0):
            return [[NZ, NZ, "ND", NZ]]
    if name not in BINARY:
        return every[:1]
    if a == b or any("value" in tensor for tensor in tensors):
        return every
    offers = every[:1]
    if aligned(a) or aligned(b):
        offers.append([NZ if aligned(a) else "ND", NZ if aligned(b) else "ND", NZ])
    if len(a) == 2 and b == a[1:] and b[0] % 16 == 0:
        offers.append([NZ, "ND", NZ])
    if len(b) == 2 and a == b[1:] and a[0] % 16 == 0:
        offers.append(["ND", NZ, NZ])
    return offers


def search(kernel, offers_of):
    """For each distinct choice at the ports, in order, the first assignment that has it."""
    ports = [tensor["tensor_name"] for tensor in inputs_of(kernel) + kernel["output_desc"]]
    ops = [
        ([t["tensor_name"] for t in tensors_of(op)], offers_of(op, kernel))
        for op in kernel["op_desc"]
    ]
    found = {}

    def descend(position, chosen):
        if position == len(ops):
            found.setdefault(tuple(chosen[name] for name in ports), chosen)
            return
        names, offers = ops[position]
        for offer in offers:
            more = dict(chosen)
            if all(
                more.setdefault(name, value) == value
                for name, value in zip(names, offer, strict=True)
            ):
                descend(position + 1, more)

    descend(0, {})
    return list(found.values())


def combinations(kernel):
    dtypes = search(kernel, dtype_offers)
    return [(types, layouts) for layouts in search(kernel, layout_offers) for types in dtypes]


def answer(kernel):
    """None if there is no consistent choice."""
    every = combinations(kernel)
    sides = [("input", "x", inputs_of(kernel)), ("output", "y", kernel["output_desc"])]
    return (every or None) and {
        f"{side}{i}": {
            "name": f"{letter}{i}",
            "dtype": ",".join(types[port["tensor_name"]] for types, _ in every),
            "format": ",".join(layouts[port["tensor_name"]] for _, layouts in every),
        }
        for side, letter, ports in sides
        for i, port in enumerate(ports)
    }


def described_as(kernel, types, layouts):
    """The kernel in those types and layouts. Constants stay as they are, and so follow."""
    kernel = copy.deepcopy(kernel)
    for op in kernel["op_desc"]:
        if op["name"] in REDUCTIONS and layouts[inputs_of(op)[0]["tensor_name"]] == NZ:
            op["attr"].append({"name": "axis", "value": axes_of(op)})
            del op["input_desc"][1:]
    mentions = [tensor for op in kernel["op_desc"] for tensor in tensors_of(op)]
    for tensor in [*inputs_of(kernel), *mentions, *kernel["output_desc"]]:
        if "value" in tensor:
            continue
        name, shape = tensor["tensor_name"], tensor["shape"]
        stored = tiled(np.zeros(shape, types[name]), layouts[name]).shape
        tensor |= {"ori_shape": shape, "ori_format": "NCHW", "ori_data_type": tensor["data_type"]}
        tensor |= {"shape": list(stored), "format": layouts[name], "data_type": types[name]}
    return kernel


SHAPES = [
    [16, 32],
    [32, 16],
    [2, 16, 16],
    [5, 16],
    [3, 7],
    [16],
    [7],
    [1],
    [2, 3, 4, 5],
    [2, 1, 16, 32],
]


class RandomKernel:
    def __init__(self, seed):
        self.random = random.Random(seed)
        pick = self.random.choice
        self.version = pick([1, 2])
        self.k = Kernel(
            version=self.version,
            target_info={"arch": pick(["Ascend910A", "Ascend910B2"])},
            enable_cce_lib=pick([False, False, True]),
        )
        self.pool, self.constants = [], []
        steps = [self.unary, self.unary, *[self.binary] * 4, self.cast, self.reduce, self.move]
        for _ in range(self.random.randint(1, 7)):
            if not self.pool or self.random.random() < 0.12:
                self.pool.append(self.k.input(pick(SHAPES), pick(["float16", "float32"])))
                x = self.pool[-1]
            else:
                x = pick(self.pool[-3:])
            self.pool.append(pick([*steps, self.product, self.assign])(x))
        # Some results are left dead, and some are outputs although they are read.
        results = [op["output_desc"][0] for op in self.k.ops]
        self.info = self.k.info(
            *[t for t in results[:-1] if self.random.random() < 0.3], results[-1]
        )

    def beside(self, x, shape):
        """An old tensor of that shape if there is one, or sometimes a new input."""
        old = [t for t in self.pool if (t["shape"], t["data_type"]) == (shape, x["data_type"])]
        if old and self.random.random() < 0.7:
            return self.random.choice(old)
        self.pool.append(self.k.input(shape, x["data_type"]))
        return self.pool[-1]

    def constant(self, x):
        old = [c for c in self.constants if c["data_type"] == x["data_type"]]
        if old and self.random.random() < 0.4:
            return self.random.choice(old)
        large = [65504.0, -65600.0] if x["data_type"] == "float32" else []
        self.constants.append(
            self.k.constant(self.random.choice([0.5, 1.25, 2.0, *large]), x["data_type"])
        )
        return self.constants[-1]

    def with_parameter(self, op, x, name, value, **attributes):
        if self.version == 2:
            return self.k.op(op, x, self.k.constant(value), **attributes)
        return self.k.op(op, x, **{name: value}, **attributes)

    def unary(self, x):
        return self.k.op(self.random.choice([*UNARY, *["Reciprocal"] * 3]), x)

    def binary(self, x):
        shape = x["shape"]
        shapes = [None, shape, shape, shape[-1:], [*shape[:-1], 1], [1]]
        other = self.random.choice(shapes + ([[2, *shape]] if len(shape) < 4 else []))
        operands = [x, self.beside(x, other) if other else self.constant(x)]
        self.random.shuffle(operands)
        return self.k.op(self.random.choice([*BINARY, "Pow"]), *operands)

    def cast(self, x):
        to = "float32" if x["data_type"] == "float16" else "float16"
        return self.k.Cast(x, dtype=to, dst_type=to)

    def reduce(self, x):
        axis = self.random.choice([[0], [0], [-1], [-len(x["shape"])], []])
        flags = {name: self.random.random() < 0.5 for name in ("keep_dims", "skip_mode")}
        return self.with_parameter(self.random.choice(REDUCTIONS), x, "axis", axis, **flags)

    def move(self, x):
        moves = [("Reshape", "shape", [-1]), ("Tile", "multiples", [2])]
        if len(x["shape"]) < 4:
            moves += [("ExpandDims", "axis", 0), ("BroadcastTo", "shape", [2, *x["shape"]])]
        op, name, value = self.random.choice(moves)
        return self.with_parameter(op, x, name, value)

    def product(self, x):
        if len(x["shape"]) < 2:
            return self.unary(x)
        columns, flip = self.random.choice([16, 32, 5]), self.random.random() < 0.5
        operands = [x, self.beside(x, [x["shape"][-1], columns][:: -1 if flip else 1])]
        dtype = self.random.choice([x["data_type"], "float32"])
        if self.random.random() < 0.4:
            operands.append(self.beside({"data_type": dtype}, self.random.choice([[columns], [1]])))
        op = "MatMul" if len(x["shape"]) == 2 or self.random.random() < 0.5 else "BatchMatMul"
        return self.k.op(op, *operands, transpose_b=flip, dtype=dtype)

    def assign(self, x):
        return self.k.Assign(self.k.input(x["shape"], x["data_type"]), x)
