"""An `.info` file reads the same however it was saved, and a wrong one is refused, at its place."""

import codecs
import contextlib
import json
import random

import numpy as np
import pytest

import graft
from akg_kernels import Kernel, random_feed
from akg_selector import RandomKernel
from test_akg_ops import CASES, kernel_of

both_commands = pytest.mark.parametrize("command", ["run", "formats"])


def sample():
    k = Kernel(op="größe")
    k.ReduceSum(k.Maximum(k.input([2, 3]), k.constant(-np.inf)), axis=[1])
    return k.info()


TEXT = json.dumps(sample(), indent=1, ensure_ascii=False)

SPELLINGS = {
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "comments": f"// Infinity\n{TEXT} /* NaN */".encode(),
    "infinity in quotes": TEXT.replace("-Infinity", '"-inf"').encode(),
    "whole floats": TEXT.replace(" 3\n", " 3.0\n").encode(),
    "empty attributes": TEXT.replace('"attr": null', '"attr": {}').encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_mean_the_same(cli, tmp_path, spelling):
    assert SPELLINGS[spelling] != TEXT.encode()
    (tmp_path / "k.info").write_bytes(SPELLINGS[spelling])
    assert json.loads(cli("formats", "k.info").stdout)["output0"]["dtype"] == "float32"
    for model in (tmp_path / "k.info", SPELLINGS[spelling]):
        (y,) = graft.Session(model, device="ref").run(None, {"x0": np.full([2, 3], -2, np.float32)})
        assert y.tolist() == [-6, -6]


def changed(path, value):
    """The sample, with the value at a path like "op_desc.0.name" replaced, or for None removed."""
    kernel = holder = sample()
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        holder = holder[step]
    holder[last] = value
    if value is None:
        del holder[last]
    return json.dumps(kernel, indent=1).encode()


X, ONE = "op_desc.0.input_desc.0.0", "op_desc.0.input_desc.1.0"
MALFORMED = {
    "truncated": (TEXT[:200].encode(), ["line 1", "not valid JSON"]),
    "a list": (b"[]", ["line 1", "JSON object"]),
    "binary": (bytes(range(256)), ["UTF-8"]),
    "bottomless": (b'{"op_desc": ' + b"[" * 100_000, ["64 deep"]),
    "huge": (b" " * (17 << 20), ["16 MiB"]),
    "version": (changed("version", 3), ["version:", "1 or 2"]),
    "no ops": (
        TEXT.replace("op_desc", "ops_desc").encode(),
        ["'op_desc' is missing", "'ops_desc'"],
    ),
    "misspelt op": (
        changed("op_desc.1.name", "ReduceSun"),
        ["op 1 (ReduceSun)", "did you mean 'ReduceSum'"],
    ),
    "unknown op": (changed("op_desc.0.name", "Einsum"), ["op 0 (Einsum)", "one of", "MatMul"]),
    "source text": (changed("op_desc.0.name", "Custom"), ["op 0 (Custom)", "never runs"]),
    "too few inputs": (
        changed("op_desc.0.input_desc.1", None),
        ["op 0 (Maximum)", "2 inputs, not 1"],
    ),
    "no result": (changed("op_desc.1.output_desc", []), ["op 1", "one output, not 0"]),
    "misspelt type": (
        changed(f"{X}.data_type", "flaot32"),
        ["op_desc[0].input_desc[0][0].data_type", "'float32'"],
    ),
    "misspelt format": (changed(f"{X}.format", "FRACTAL_NX"), ["[0][0].format", "'FRACTAL_NZ'"]),
    "varying size": (
        changed("input_desc.0.0.shape.1", -1),
        ["line 9, input_desc[0][0].shape[1]", "fixed size"],
    ),
    "absurd size": (
        changed("input_desc.0.0.shape", [2**31] * 3),
        ["input_desc[0][0].shape", "2^40"],
    ),
    "two shapes": (
        changed(f"{X}.shape", [3, 2]),
        ["op 0", "float32[3,2] here, but float32[2,3] before"],
    ),
    "unknown tensor": (changed(f"{X}.tensor_name", "t1"), ["op 0", "'t1' is neither"]),
    "unknown output": (
        changed("output_desc.0.tensor_name", "t7"),
        ["output_desc[0]", "'t7' is neither"],
    ),
    "made twice": (
        changed("op_desc.0.output_desc.0.tensor_name", "x0"),
        ["op 0", "already a tensor 'x0'"],
    ),
    "long constant": (changed(f"{ONE}.value", [1, 2]), ["[1][0].value", "2 are listed"]),
    "text constant": (
        changed(f"{ONE}.value", "one"),
        ["[1][0].value", 'a number, but found "one"'],
    ),
    "text axis": (
        changed("op_desc.1.attr.0.value", "last"),
        ["op 1", "attr[0].value", "whole number"],
    ),
    "large integer": (
        changed(ONE, {"tensor_name": "c", "shape": [1], "data_type": "int32", "value": 2**33 + 1}),
        ["[1][0].value", "fits in int32"],
    ),
    "no such axis": (changed("op_desc.1.attr.0.value", 2), ["op 1 (ReduceSum)", "axis 2"]),
}


@both_commands
@pytest.mark.parametrize("mistake", MALFORMED)
def test_a_malformed_file(cli, tmp_path, command, mistake):
    content, expected = MALFORMED[mistake]
    (tmp_path / "k.info").write_bytes(content)
    said = cli(command, "k.info", status=2).stderr
    assert [words for words in [*expected, "k.info"] if words not in said] == [], said


ANY = {"shape": [1]}
MEANINGLESS = {
    r"\[2,2\], but would have \[4\]": lambda k: k.Neg(k.input([4]), result={"shape": [2, 2]}),
    "as int32, but would be float32": lambda k: k.Neg(k.input([4]), dtype="int32"),
    "sizes 3 and 4 differ": lambda k: k.Add(k.input([3]), k.input([4]), result=ANY),
    "casts to float16": lambda k: k.Cast(k.input([3]), dst_type="float16"),
    "needs the attribute 'perm'": lambda k: k.Transpose(k.input([3]), result=ANY),
    "must be a constant": lambda k: k.Reshape(k.input([1]), k.input([1], "int64"), result=ANY),
    "at most one -1": lambda k: k.Reshape(k.input([1]), shape=[-1, -1], result=ANY),
    "must not be complex": lambda k: k.Neg(k.input([3], "complex64")),
    "overwrite the constant": lambda k: k.Assign(k.constant(1.0), k.input([1])),
    "target_info.feature": lambda k: k.MatMul(*[k.input([2, 2])] * 2, pack_b=True, result=ANY),
    "a stride is 0": lambda k: k.StridedSlice(
        k.input([4]), begin=[0], end=[1], strides=[0], result=ANY
    ),
    "3 heads cannot share 2": lambda k: k.PagedAttention(
        k.input([1, 3, 4]),
        *[k.input([1, 1, 2, 4])] * 2,
        k.input([1, 1], "int32"),
        k.input([1], "int32"),
        result=ANY,
    ),
    r"not how the shape \[5,17\]": lambda k: k.Neg(
        k.input([1, 1, 16, 16], format="FRACTAL_NZ", ori_shape=[5, 17])
    ),
    "that format has 5 axes": lambda k: k.Neg(k.input([2, 16], format="NC1HWC0")),
}


@pytest.mark.parametrize("words", MEANINGLESS)
def test_an_op_that_means_nothing_is_refused_on_loading(words):
    with pytest.raises(graft.Error, match=rf"(?s)(op|input) 0.*{words}"):
        graft.Session(json.dumps(kernel_of(MEANINGLESS[words])).encode())


def test_an_assignment_to_a_reshaped_input_is_refused():
    k = Kernel()
    k.Assign(k.Reshape(k.input([2, 3]), shape=[6]), k.input([6]))
    with pytest.raises(graft.Error, match=r"(?s)op 1.*'t0', which is no input"):
        graft.Session(json.dumps(k.info()).encode())


def places_in(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places_in(node[key])


ODD = [
    None,
    0,
    -1,
    1,
    3,
    16,
    2**40,
    2**63 - 1,
    -(2**63),
    0.5,
    "",
    "bool",
    "FRACTAL_Z",
    [],
    [0],
    [[]],
    {},
]


@pytest.mark.parametrize("count", [1500, pytest.param(50_000, marks=pytest.mark.slow)])
def test_damaged_kernels_run_or_are_refused(count):
    texts = [json.dumps(kernel_of(case)) for case in CASES.values()]
    texts += [json.dumps(RandomKernel(seed).info) for seed in range(10)]
    refusals = 0
    for seed in range(count):
        chance = random.Random(seed)
        kernel = json.loads(chance.choice(texts))
        feed = random_feed(kernel)
        holder, key = chance.choice(list(places_in(kernel)))
        holder[key] = chance.choice(ODD)
        try:
            session = graft.Session(json.dumps(kernel).encode(), device="ref")
        except graft.Error as error:
            assert "internal error" not in str(error), seed
            assert str(error).startswith("the model"), seed
            refusals += 1
            continue
        with contextlib.suppress(graft.Error):
            session.run(None, feed)
    assert count / 2 < refusals < count
