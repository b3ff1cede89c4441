"""Writing AKG kernels, and checking a run of one against the reference."""

import json
import zlib

import numpy as np

import akg_reference as reference
import graft


def tensor(name, shape, dtype="float32", **more):
    return {"tensor_name": name, "shape": list(shape), "data_type": dtype, **more}


class Kernel:
    """`k.Add(k.input([2, 3]), k.constant(1.0))` adds an op, whose shape the reference works out."""

    def __init__(self, **fields):
        self.fields, self.inputs, self.ops, self.constants = fields, [], [], 0

    def input(self, shape, dtype="float32", **more):
        self.inputs.append(tensor(f"x{len(self.inputs)}", shape, dtype, **more))
        return self.inputs[-1]

    def constant(self, value, dtype=None):
        self.constants += 1
        dtype = dtype or ("float32" if isinstance(value, float) else "int64")
        shape = np.shape(value) or [1]
        return tensor(f"c{self.constants}", shape, dtype, value=value if np.size(value) else 12345)

    def __getattr__(self, name):
        return lambda *operands, **more: self.op(name, *operands, **more)

    def op(self, name, *operands, result=None, dtype=None, **attributes):
        """`result` has those fields of the result's description that are not the usual ones."""
        result = {"data_type": dtype or operands[0]["data_type"], **(result or {})}
        if "shape" not in result:
            result["shape"] = self._shape(name, operands, attributes)
        result["tensor_name"] = f"t{len(self.ops)}"
        self.ops.append(
            {
                "name": name,
                "input_desc": [[operand] for operand in operands],
                "output_desc": [result],
                "attr": [{"name": k, "value": v} for k, v in attributes.items()] or None,
            }
        )
        return result

    def info(self, *outputs):
        """Without `outputs`, they are the results that no op reads."""
        read = {t["tensor_name"] for op in self.ops for t in reference.inputs_of(op)}
        results = [op["output_desc"][0] for op in self.ops]
        kernel = {
            "op": "test",
            "input_desc": [[x] for x in self.inputs] or None,
            "op_desc": self.ops,
            "output_desc": list(outputs) or [t for t in results if t["tensor_name"] not in read],
            **self.fields,
        }
        return json.loads(json.dumps(kernel))

    @np.errstate(all="ignore")
    def _shape(self, name, operands, attributes):
        x = [
            reference.constant(t) if "value" in t else np.zeros(t["shape"] or [1], t["data_type"])
            for t in operands
        ]
        if name in reference.ELEMENTWISE:
            return list(np.shape(reference.ELEMENTWISE[name](*x)))
        at = attributes | self.fields.get("target_info", {}) | {"formats": ["ND"] * 3}
        return list(np.shape(reference.OTHERS[name](*x, at=at))) or [1]


def random_feed(kernel, low=-2, seed=0):
    """Reals lie between `low` and 2. Integers are small, and never 0."""
    feed = {}
    for desc in reference.inputs_of(kernel):
        name, shape, dtype = desc["tensor_name"], desc["shape"], np.dtype(desc["data_type"])
        random = np.random.default_rng([seed, zlib.crc32(name.encode())])
        x = np.asarray(random.uniform(low, 2, shape))
        if dtype.kind == "c":
            x = x + 1j * random.uniform(low, 2, shape)
        if dtype.kind in "iu":
            x = np.ceil(np.abs(x) * 4) * (np.sign(x) if dtype.kind == "i" else 1)
        feed[name] = np.array(random.random(shape) < 0.5 if dtype.kind == "b" else x, dtype)
    return feed


def session_of(kernel, device="cpu"):
    return graft.Session(json.dumps(kernel).encode(), device=device, fallback="allow")


def run(session, feed):
    """The outputs by name. The arrays of `feed` are left as they are."""
    outputs = session.run(None, {name: x.copy() for name, x in feed.items()})
    return {port.name: y for port, y in zip(session.get_outputs(), outputs, strict=True)}


def check(kernel, session, feed):
    actual, expected = run(session, feed), reference.evaluate(kernel, feed)
    assert list(actual) == list(expected)
    for desc in [*kernel["output_desc"], *reference.inputs_of(kernel)]:
        if (y := actual.get(desc["tensor_name"])) is not None:
            assert (y.dtype, y.shape or (1,)) == (desc["data_type"], tuple(desc["shape"] or [1]))
    for name, (value, bound) in expected.items():
        reference.assert_within(actual[name], value, bound, name)
    return actual
