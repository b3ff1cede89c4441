"""Sizes that depend on data, control flow, sequences and functions, against ONNX Runtime."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import parser

import graft
from helpers import normal
from onnx_models import assert_same, floats, model_of, run_onnxruntime

DEVICES = ["ref", "cpu"]


CONSTANTS = {"zero": 0, "one": 1, "first": [0], "ones": [1], "half": np.float32(0.5), "yes": True}


def model_from(body, inputs, opset=20, **weights):
    named = {name: x for name, x in CONSTANTS.items() if re.search(rf"\b{name}\b", body)}
    body = body.replace("MAT", "float[?, ?]")
    return model_of(body, inputs, opset, symbolic=True, **named, **weights)


def matrices(*shapes):
    return [{"x": normal(*shape, seed=i)} for i, shape in enumerate(shapes)]


def with_counts(*counts, shape=(4, 3)):
    return [{"x": normal(*shape, seed=i), "n": np.array(n)} for i, n in enumerate(counts)]


def repeats(*shapes):
    chance = np.random.default_rng(0)
    return [{"x": chance.integers(-1, 2, shape).astype(np.float32)} for shape in shapes]


def detections(*shapes):
    chance = np.random.default_rng(0)
    return [
        {
            "boxes": chance.random((batch, count, 4), np.float32),
            "scores": chance.random((batch, classes, count), np.float32),
            "n": np.array([most]),
        }
        for batch, classes, count, most in shapes
    ]


SHAPES = [(4, 3), (9, 5), (1, 1), (0, 3), (70, 33)]
BOXES = detections((2, 3, 40, 5), (1, 2, 300, 2**63 - 1), (1, 1, 1, 1), (1, 2, 0, 3), (1, 2, 9, 0))

STEP = "body = step (int64 i, bool more, MAT s) => (bool again, MAT t, MAT u)"

CASES = {
    "nonzero": ("p = Greater(x, half) y = NonZero(p)", matrices(*SHAPES)),
    "nonzero of numbers": ("y = NonZero(x)", repeats((2, 3, 4), (5, 1, 7), (1, 0, 2))),
    "masked select": (
        """p = Greater(x, half) at = NonZero(p) t = Transpose(at) v = GatherND(x, t)
           y = Exp(v) y1 = Neg(x)""",
        matrices(*SHAPES),
    ),
    "compress": (
        """m = ReduceSum<keepdims=0>(x, ones) p = Greater(m, half)
           y = Compress<axis=0>(x, p) y1 = Compress(x, p)""",
        matrices(*SHAPES),
    ),
    "unique": ("y, y1, y2, y3 = Unique(x)", repeats((4, 3), (9, 5), (1, 1))),
    "unique by appearance": ("y, y1, y2, y3 = Unique<sorted=0>(x)", repeats((4, 3), (9, 5))),
    "unique rows": ("y, y1, y2, y3 = Unique<axis=0>(x)", repeats((40, 3), (9, 2))),
    "unique columns": ("y, y1, y2, y3 = Unique<axis=-1, sorted=0>(x)", repeats((2, 30), (3, 9))),
    "suppression": (
        "o = Constant<value_floats=[0.2]>() y = NonMaxSuppression(boxes, scores, n, o)",
        BOXES,
    ),
    "suppression of centred boxes, above a score": (
        "y = NonMaxSuppression<center_point_box=1>(boxes, scores, n, half, half)",
        BOXES,
    ),
    "range": ("y = Range(zero, n, one) y1 = Range(n, one, n)", with_counts(5, 9, -4, 1)),
    "range of floats": (
        "s = ReduceMax<keepdims=0>(x) e = Exp(s) y = Range(half, e, half)",
        matrices((4, 3), (9, 5)),
    ),
    "slice": (
        "e = Unsqueeze(n, first) y = Slice(x, first, e) y1 = Slice(x, e, ones)",
        with_counts(2, 3, 0, -1, -2, 9, -9, 2**63 - 1, -(2**63)),
    ),
    "shape joined from a computed size": (
        """m = Add(n, one) u = Unsqueeze(m, first) s = Shape(x) all = Concat<axis=0>(u, s)
           e = Expand(x, all) y = ReduceSum(e, first) y1 = Shape(e)""",
        with_counts(2, 5, 0, -1),
    ),
    "size in floating point": (
        """s = Shape<end=1>(x) f = Cast<to=1>(s) r = Sqrt(f) n = Cast<to=7>(r) e = Exp(x)
           y = Slice(e, first, n)""",
        matrices(*SHAPES),
    ),
    "shape joined with an empty slice": (
        """s = Shape(x) none = Slice(s, ones, ones) all = Concat<axis=0>(ones, s, none)
           y = Reshape(x, all)""",
        matrices((4, 3), (9, 5)),
    ),
    "uneven scales": (
        'k = Constant<value_floats=[0.7, 1.3]>() y = Resize<mode="linear">(x, "", k)',
        matrices((10, 3), (9, 5), (70, 33)),
    ),
    "axes": ("a = Unsqueeze(n, first) y = ReduceSum(x, a)", with_counts(0, 1, -1, 0)),
    "pads": (
        "u = Unsqueeze(n, first) p = Concat<axis=0>(u, ones, first, u) y = Pad(x, p)",
        with_counts(2, 3, 0, -1),
    ),
    "if": (
        """s = ReduceSum<keepdims=0>(x) p = Less(s, half) e = Exp(x)
           r = If(p) <then_branch = a () => (MAT t) { t = Tanh(e) },
                      else_branch = b () => (MAT f) { q = Less(x, half) z = NonZero(q)
                                                              f = Cast<to=1>(z) }>
           y = Neg(r) y1 = Identity(e)""",
        matrices(*[(4, 3)] * 6, (2, 2)),
    ),
    "counted loop": (
        f"""y, y1 = Loop(n, yes, x) <{STEP} {{
               again = Identity(more) k = Cast<to=1>(i) a = Mul(s, half) t = Add(a, k) u = Sub(t, x)
           }}>""",
        with_counts(3, 1, 20),
    ),
    "loop that ends by itself": (
        f"""a = Abs(x) y, y1 = Loop("", yes, a) <{STEP} {{
               t = Mul(s, half) u = Neg(s) m = ReduceMax<keepdims=0>(t) again = Greater(m, half)
           }}>""",
        matrices((4, 3), (1, 1), (70, 33)),
    ),
    "loop that grows": (
        f"""y, y1 = Loop(n, "", x) <{STEP} {{
               again = Identity(more) u = ReduceMean(s, first) t = Concat<axis=0>(u, s)
           }}>""",
        with_counts(3, 1, 20),
    ),
    "loop of no rounds": (
        """y, y1 = Loop(n, yes, x) <
               body = b (int64 i, bool more, float[4, 3] s)
                   => (bool again, float[4, 3] t, int64 u) {
                   again = Identity(more) t = Neg(s) u = Neg(i)
               }>""",
        with_counts(0, 2, -1),
    ),
    "loops within loops": (
        """y = Loop(n, yes, x) <body = outer (int64 i, bool c, MAT s) => (bool d, MAT t) {
               d = Identity(c)
               t = Loop(i, c, s) <body = inner (int64 j, bool e, MAT u) => (bool f, MAT v) {
                   f = Identity(e) same = Equal(j, one)
                   v = If(same) <then_branch = a () => (MAT p) { p = Add(u, x) },
                                 else_branch = b () => (MAT q) { q = Mul(u, half) }>
               }>
           }>""",
        with_counts(5, 0, 2),
    ),
    "scan": (
        """s0 = ReduceSum<keepdims=0>(x, first) t = Transpose(x)
           y, y1, y2 = Scan(s0, x, t) <
               num_scan_inputs = 2, scan_input_axes = [0, -1], scan_input_directions = [0, 1],
               scan_output_axes = [1, 0], scan_output_directions = [0, 1],
               body = b (float[?] s, float[?] p, float[?] q)
                   => (float[?] n, float[?] u, float[?] v) {
                   a = Mul(s, q) n = Add(a, p) u = Neg(n) v = Sub(p, q)
               }>""",
        matrices((4, 3), (9, 5), (1, 1)),
    ),
    "sequence of known length": (
        """n = Neg(x) a = SequenceConstruct(x, n) e = Exp(x) b = SequenceInsert(a, e, one)
           c = SequenceErase(b, zero) y = ConcatFromSequence<axis=-1, new_axis=1>(c)
           y1 = SequenceAt(b, one) y2 = SequenceLength(c) y3 = ConcatFromSequence<axis=0>(b)""",
        matrices((4, 3), (9, 5)),
    ),
    "sequence of any length": (
        """a = SplitToSequence<keepdims=0>(x) v = SequenceAt(a, n) e = Exp(v)
           b = SequenceInsert(a, e, n) c = SequenceErase(b) y = ConcatFromSequence<axis=0>(a)
           y1 = ConcatFromSequence<axis=1, new_axis=1>(c) y2 = SequenceLength(b)""",
        with_counts(0, 3, -2) + with_counts(5, shape=(9, 2)),
    ),
    "pieces of a given size": (
        """a = SplitToSequence<axis=1>(x, n) m = Neg(one) y = SequenceAt(a, m)
           y1 = SequenceLength(a)""",
        with_counts(1, 2, 3, 9),
    ),
    "sequence built in a loop": (
        """a = SequenceEmpty()
           b = Loop(n, yes, a) <body = g (int64 i, bool c, seq(MAT) s) => (bool d, seq(MAT) t) {
               d = Identity(c) e = Unsqueeze(i, first) r = Slice(x, first, e)
               t = SequenceInsert(s, r)
           }>
           y = ConcatFromSequence<axis=0>(b) y1 = SequenceLength(a)""",
        with_counts(3, 1, 7),
    ),
    "sequence map": (
        """a = SplitToSequence(x)
           b = SequenceMap(a, x) <body = g (MAT p, MAT q) => (MAT r) {
               r = Mul(p, q)
           }>
           y = ConcatFromSequence<axis=0>(b)""",
        matrices((4, 3), (1, 5)),
    ),
    "optionals": (
        """s = ReduceSum<keepdims=0>(x) p = Less(s, half)
           o = If(p) <then_branch = a () => (optional(MAT) t) { t = Optional(x) },
                      else_branch = b () => (optional(MAT) f) { f = Optional<type=MAT>() }>
           y1 = OptionalHasElement(o)
           y = If(y1) <then_branch = c () => (MAT g) { g = OptionalGetElement(o) },
                       else_branch = d () => (MAT h) { h = Neg(x) }>""",
        matrices(*[(4, 3)] * 6),
    ),
}


def session_of(model, device="ref"):
    return graft.Session(model.SerializeToString(), device=device, fallback="error")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES)
def test_against_onnxruntime(case, device):
    body, runs = CASES[case]
    model = model_from(body, runs[0])
    session = session_of(model, device)
    for inputs in runs + runs[:1]:
        assert_same(session.run(None, inputs), run_onnxruntime(model, inputs))


@pytest.mark.parametrize(
    ("case", "runs"),
    [
        ("masked select", matrices((20, 30), (31, 17), (50, 50))),
        ("unique", repeats((20, 30), (31, 17))),
        ("suppression", detections((2, 3, 40, 5), (3, 2, 70, 9))),
        ("slice", with_counts(2, 3)),
        ("size in floating point", matrices((20, 30), (31, 17))),
        ("shape joined with an empty slice", matrices((20, 30), (31, 17))),
        ("uneven scales", matrices((20, 30), (31, 17))),
        ("shape joined from a computed size", with_counts(2, 5, 70)),
        ("counted loop", with_counts(3, 200)),
        ("loop that grows", with_counts(3, 200)),
        ("scan", matrices((4, 3), (200, 7))),
        ("sequence built in a loop", with_counts(4, 150, shape=(200, 3))),
    ],
)
def test_new_values_compile_nothing(case, runs):
    session = session_of(model_from(CASES[case][0], runs[0]))
    session.run(None, runs[0])
    programs = session.stats()["programs"]
    for inputs in runs[1:]:
        session.run(None, inputs)
    assert session.stats()["programs"] == programs


def test_a_loop_body_is_one_program_with_its_weight_folded():
    (inputs,) = with_counts(50)
    model = model_from(
        f"""v = Transpose(w) y, y1 = Loop(n, yes, x) <{STEP} {{
               again = Identity(more) h = MatMul(s, v) u = Tanh(h) t = MatMul(u, w)
           }}>""",
        inputs,
        w=normal(2000, 3) / 100,
    )
    session = session_of(model, "cpu")
    assert_same(session.run(None, inputs), run_onnxruntime(model, inputs))
    ops = [op for step in session.explain()["steps"] for op in step["ops"]]
    assert (ops.count("matmul"), ops.count("transpose")) == (2, 0)
    assert session.stats()["programs"] == 3  # Before, within and after.


def test_explain_covers_the_stages_that_ran():
    body, runs = CASES["if"]
    session = session_of(model_from(body, runs[0]))
    for sign, ran, skipped in [(-1, "t", "z"), (1, "z", "t")]:
        session.run(None, {"x": sign * np.abs(runs[0]["x"])})
        origins = {name for step in session.explain()["steps"] for name in step["origins"]}
        assert {"s", "y", ran} <= origins and skipped not in origins


def test_a_revealed_input_is_not_kept():
    inputs = {"x": normal(1, 1, 2, 2), "scales": floats(1, 1, 1.5, 1.5)}
    model = model_of('y = Resize(x, "", scales) y1 = Neg(scales)', inputs)
    session = session_of(model)
    same = {name: x.copy() for name, x in inputs.items()}
    session.run(None, inputs)
    inputs["scales"][2:] = 2.5
    for given in (same, inputs):
        assert_same(session.run(None, given), run_onnxruntime(model, given))


def test_threads_share_the_stages():
    body, _ = CASES["sequence built in a loop"]
    runs = with_counts(*range(1, 25), shape=(12, 3))
    model = model_from(body, runs[0])
    session = session_of(model)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda inputs: session.run(None, inputs), runs))
    for inputs, outputs in zip(runs, results, strict=True):
        assert_same(outputs, run_onnxruntime(model, inputs))


def with_functions(text):
    imports = '["": 20, "my": 1]'
    text = text.replace("function ", f'<domain: "my", opset_import: {imports}> ')
    return parser.parse_model(f"<ir_version: 10, opset_import: {imports}> {text}")


def test_functions():
    model = with_functions(
        """g (float[n] x) => (float[n] y, float[n] z, float[n] w) {
               y = my.Twice<slope = 0.5>(x) z = my.Twice(x) low = Constant<value_float = 0.25>()
               w = my.Bound(x, low)
           }
           function Leak <alpha> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }
           function Twice <slope: float = 3.0> (x) => (y) {
               a = my.Leak<alpha: float = @slope>(x) y = my.Leak(a)
           }
           function Bound (x, low, high) => (y) { y = Clip(x, low, high) }"""
    )
    x = floats(-100, 0, 2)
    session = session_of(model)
    expected = [floats(-0.5, 0, 2), floats(-3, 0, 2), floats(0.25, 0.25, 2)]
    assert_same(session.run(None, {"x": x}), expected)
    assert "z/a/y" in {name for step in session.explain()["steps"] for name in step["origins"]}


CALL = "g (float[n] x) => (float[n] y) { y = my.F0(x) } "
DOUBLING = "".join(
    f"function F{i} (x) => (y) {{ a = my.F{i + 1}(x) y = my.F{i + 1}(a) }}" for i in range(30)
)


@pytest.mark.parametrize(
    ("functions", "said"),
    [
        ("function F0 (x) => (y) { y = my.F0(x) }", "nested too deeply: the limit is 32"),
        (DOUBLING + "function F30 (x) => (y) { y = Neg(x) }", "too many nodes: the limit is"),
        ("function F0 (x) => (y) { y = Twiddle(x) }", "not supported.*Twiddle"),
        ("function F0 (x) => (y) { y = Neg(z) }", "function 'my.F0'.*'z' is not defined"),
        ("function F0 () => (y) { y = Constant<value_int=1>() }", "takes 0 inputs, but gets 1"),
    ],
    ids=["recursion", "explosion", "op", "name", "inputs"],
)
def test_a_bad_function_is_refused(functions, said):
    with pytest.raises(graft.Error, match=f"(?s){said}"):
        session_of(with_functions(CALL + functions))


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("a = SplitToSequence(x) y = SequenceAt(a, n)", "SequenceAt 'y'.*7.*sequence of 4"),
        ("a = SequenceConstruct(x) y = SequenceAt(a, one)", "SequenceAt 'y'.*1.*sequence of 1"),
        ("a = SequenceEmpty() y = ConcatFromSequence<axis=0>(a)", "empty sequence"),
        ("a = SplitToSequence(x, zero) y = SequenceLength(a)", "'a'.*cannot have the size 0"),
        ("a = SequenceConstruct(x) y = Neg(a)", "Neg 'y'.*'a' must be a tensor, not a sequence"),
        ("y = SequenceLength(x)", "must be a sequence"),
        ("y = SequenceConstruct(x)", "output 'y'.*sequence"),
        ("o = Optional<type=float>() y = OptionalGetElement(o)", "optional is empty"),
        ("s = Unsqueeze(n, first) y = Reshape(x, s)", r"Reshape 'y'.*f32\[4,3\] to \[7\]"),
        ("s = Unsqueeze(n, first) m = Neg(s) y = ConstantOfShape(m)", "negative"),
        (
            f"""t, y = Loop(n, yes, x) <{STEP} {{
                   again = Identity(more) u = Identity(s) t = Concat<axis=0>(s, s) }}>""",
            r"Loop 't'.*cannot join f32\[1,4,3\] and f32\[1,8,3\]",
        ),
        (
            f"""y, u = Loop(n, yes, x) <{STEP} {{
                   again = Identity(more) u = Identity(s) row = Gather(x, i) t = Add(s, row) }}>""",
            "Gather 'row'.*index 4 is out of range",
        ),
        (f"y = Loop(n, yes) <{STEP} {{ again = Not(more) t = Neg(s) u = Neg(s) }}>", "takes 3"),
        ("y = If(x) <then_branch = a () => (float t) { t = Neg(x) }>", "'else_branch' is missing"),
    ],
)
def test_a_fault_names_its_node(body, said):
    (inputs,) = with_counts(7)
    with pytest.raises(graft.Error, match=f"(?s){said}"):
        session_of(model_from(body, inputs)).run(None, inputs)
