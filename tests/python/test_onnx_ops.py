"""What the onnx package's cases leave out: old opsets, odd attributes, and symbolic sizes."""

import itertools

import numpy as np
import pytest

import graft
from helpers import normal
from onnx_models import DEVICES, IMAGE, assert_same, case, floats, model_of, run, run_onnxruntime

MAX, MIN = 2**63 - 1, -(2**63)
CUBE = normal(3, 4, 5)
EXTREMES = floats(-np.inf, -1e30, -90, -3, -1e-6, 0, 1e-6, 0.5, 3, 90, 1e30, np.inf, np.nan)
SIGNED = np.array([-7, -6, -1, 0, 5, 6, 7])


OLD_OPSETS = [
    case("y = Softmax(x)", opset=11),
    case("y = LogSoftmax<axis=-2>(x)", opset=11),
    case("y = Hardmax<axis=2>(x)", opset=11),
    case("y = Clip<min=-0.5, max=0.25>(x)", opset=7),
    case("y = Clip<max=0.25>(x)", opset=9),
    case("u = Unsqueeze<axes=[4, 0]>(x) y = Squeeze<axes=[0]>(u) y1 = Squeeze(u)", opset=11),
    case("y = Slice<starts=[1, -3], ends=[1000, -1], axes=[3, 1]>(x)", opset=9),
    case("y, y1 = Split<axis=2, split=[2, 5]>(x)", opset=11),
    case("y, y1 = Split<axis=-1>(x)", opset=13),
    case("y = ReduceSum<axes=[-1, 1], keepdims=0>(x)", opset=11),
    case("y = ReduceMean<axes=[2]>(x) y1 = ReduceMax(x)", opset=13),
    case("y = Pad<pads=[0, 0, 1, 2, 0, 1, 0, 3], value=1.5>(x)", opset=10),
    case("y, mask = Dropout<ratio=0.5>(x)", opset=7),
    case("y = Upsample<scales=[1.0, 1.0, 2.0, 3.0]>(x)", opset=7),
    case('y = Upsample<mode="linear">(x, s)', opset=9, s=floats(1, 1, 2, 1.5)),
    case("y = Resize(x, s)", opset=10, s=floats(1, 1, 1.5, 2.5)),
    case('y = Resize<mode="linear">(x, s)', opset=10, s=floats(1, 1, 0.6, 2)),
    case("y = BatchNormalization(x, v, v, v, v)", opset=7, v=floats(1, 2, 3, 4)),
    case("y = GroupNormalization<num_groups=2>(x, v, v)", opset=21, v=floats(1, 2, 3, 4)),
]

SHAPES = [
    *(
        case(f"y = Slice(x, s, e, a, step)  # {s}:{e}:{k}\n", s=[s], e=[e], a=[2], step=[k])
        for s, e, k in [
            *itertools.product([MIN, -3, 0, 5, 9], [MIN, -2, 3, 100], [2, -1, -3]),
            (1, MAX, 1),
            (MAX, MIN, -1),
            (2, MAX, MAX),
        ]
    ),
    case("y = Reshape(x, s)", s=[0, -1, 0, 2]),
    case("y = Reshape(x, s)", normal(0, 6, 2), s=[-1, 0]),
    case("y = Expand(x, s)", normal(3, 1, 1), s=[2, 1, 4, 0]),
    case("y = Expand(x, s)", normal(3, 1, 5), s=[4, 1]),
    case("y = Tile(x, r)", CUBE, r=[2, 1, 3]),
    case("y = Flatten<axis=4>(x) y1 = Flatten<axis=0>(x)"),
    case("y, y1, y2 = Split<axis=2, num_outputs=3>(x)"),
    case("y = Pad(x, p)", p=[0, -1, 2, -2, 0, 1, -3, 1]),
    *(
        case(f'y = Pad<mode="{mode}">(x, p)', p=[0, 0, 3, -1, 0, 0, 2, 2])
        for mode in ["reflect", "edge", "wrap"]
    ),
    case("s = Shape(x) n = Gather(s, i) y = Range(n, end, step)", i=2, end=-4, step=-3),
    case(
        "s = Shape(x) n = Gather(s, i) f = Cast<to=1>(n) y = Range(one, f, one)",
        i=2,
        one=np.float32(1),
    ),
    case("s = Shape(x) d = Sub(k, s) y = Mod(d, k) y1 = Div(d, k) y2 = Size(x)", k=3),
    case("s = Shape(x) n = ReduceProd(s) y = Reshape(x, n)"),
    case("y = Gather<axis=1>(x, i) y1 = Gather<axis=-1>(x, j)", i=[[-1, 0], [2, 2]], j=-2),
    case("y = GatherElements<axis=1>(x, i)", CUBE, i=[[[3, -1]], [[0, 2]]]),
    case("y = GatherND<batch_dims=1>(x, i)", CUBE, i=[[[3, -1]], [[0, 2]], [[-4, 4]]]),
    case("y = Trilu<upper=0>(x, k)", k=-2),
]

NUMBERS = [
    case("y = Constant<value_int=3>() y1 = Constant<value_floats=[1.5, 2.0]>()"),
    case("y = Constant<value_float=0.5>() y1 = Constant<value_ints=[1, 2]>()"),
    case("y = Pow(x, n)", n=3),
    case("y = Pow(x, n)", SIGNED, n=np.float32(2)),
    case("y = Mod(x, n) y1 = Div(x, n) y2 = Mod<fmod=1>(x, n)", SIGNED, n=[[3], [-3]]),
    case("y = Clip(x, n) y1 = Clip(x, , n)", SIGNED, n=1),
    case("y = Gemm<transA=1, alpha=0.5, beta=2.0>(x, w, b)", CUBE[0], w=CUBE[1], b=CUBE[2, 0]),
    case("y = ArgMax<axis=1, select_last_index=1>(x) y1 = ArgMin<axis=-1>(x)", IMAGE.round()),
    case("y = CumSum(x, a) y1 = CumSum<exclusive=1, reverse=1>(x, a)", normal(300, 2), a=0),
    case("y = CumSum(x, a)", floats(1, 2, np.inf, 3, np.nan), a=0),
    case("y = InstanceNormalization(x, v, v)", v=floats(1, 2, 3, 4)),
    case("y = LRN<size=3, alpha=0.5>(x)"),
    *(
        case(f'y = Einsum<equation="{equation}">(x, w)', x, w=w)
        for equation, x, w in [
            ("bij,bkj->bik", CUBE, normal(3, 2, 5)),
            ("...ij,j", CUBE, normal(5)),
            ("a...c,...c->c...", IMAGE, normal(1, 7, 6)),
            ("iji,k->kj", normal(3, 4, 3), normal(2)),
            ("ij,jk->ki", normal(3, 1), normal(4, 2)),
        ]
    ),
]

WINDOWS = [
    *(
        case(f"y = Conv<{how}>(x, w, b)", w=normal(6, 2, 3, 2), b=normal(6))
        for how in [
            "group=2, pads=[1, 0, 2, 3], strides=[2, 1], dilations=[1, 2]",
            'group=2, auto_pad="SAME_UPPER", strides=[2, 3]',
            'group=2, auto_pad="SAME_LOWER"',
        ]
    ),
    *(
        case(f"y = ConvTranspose<{how}>(x, w, b)", w=normal(4, 3, 3, 2), b=normal(6))
        for how in [
            "group=2, strides=[2, 3], pads=[1, 0, 3, 2], output_padding=[1, 0], dilations=[1, 2]",
            'group=2, strides=[2, 2], auto_pad="SAME_UPPER"',
            'group=2, strides=[2, 2], auto_pad="SAME_LOWER"',
            "group=2, strides=[2, 2], output_shape=[14, 11]",
        ]
    ),
    *(
        case(f"y = {op}kernel_shape=[3, 2], strides=[2, 3], {how}>(x)")
        for op in ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1, ", "LpPool<"]
        for how in ["pads=[1, 1, 0, 1], ceil_mode=1", 'auto_pad="VALID"', "dilations=[2, 1]"]
    ),
    *(
        case(
            f'y = Resize<{mode}, coordinate_transformation_mode="{coordinates}">(x, , {target})',
            s=floats(1, 1, 2, 0.7),
            n=[2, 4, 3, 18],
        )
        for mode in ['mode="nearest"', 'nearest_mode="floor"', 'mode="linear"', 'mode="cubic"']
        for coordinates in ["half_pixel", "asymmetric", "align_corners"]
        for target in ["s", ", n"]
    ),
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("symbolic", [False, True], ids=["fixed", "symbolic"])
@pytest.mark.parametrize(("body", "x", "opset", "weights"), OLD_OPSETS + SHAPES + NUMBERS + WINDOWS)
def test_ops_match_onnxruntime(body, x, opset, weights, symbolic, device):
    model = model_of(body, {"x": x}, opset, symbolic, **weights)
    assert_same(run(model, {"x": x}, device), run_onnxruntime(model, {"x": x}))


def test_a_long_list_is_a_constant():
    numbers = list(range(5000))
    np.testing.assert_array_equal(
        run(model_of(f"y = Constant<value_ints={numbers}>()", {}), {}), [numbers]
    )


@pytest.mark.parametrize(
    ("op", "exact"),
    [
        ("Sinh", np.sinh),
        ("Cosh", np.cosh),
        ("Asinh", np.arcsinh),
        ("Acosh", np.arccosh),
        ("Atanh", np.arctanh),
        ("Log1p", np.log1p),
        ("Expm1", np.expm1),
        ("Softplus", lambda x: np.logaddexp(x, 0)),
        ("Elu", lambda x: np.where(x < 0, np.expm1(x), x)),
        ("Sign", np.sign),
    ],
)
@pytest.mark.parametrize("device", DEVICES)
def test_formulas_keep_their_precision_at_the_extremes(op, exact, device):
    (y,) = run(model_of(f"y = {op}(x)", {"x": EXTREMES}, 29), {"x": EXTREMES}, device)
    with np.errstate(all="ignore"):
        expected = exact(EXTREMES.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(y, expected, rtol=1e-6, atol=np.finfo(np.float32).tiny)


BRANCH = """s = Shape(x) n = Gather(s, zero) long = Greater(n, four)
    y = If(long) <then_branch = a () => (float[?] r) { r = Neg(x) },
                  else_branch = b () => (float[?] r) { r = Concat<axis=0>(x, x) }>"""


@pytest.mark.parametrize(
    ("body", "weights", "shapes", "programs"),
    [
        (
            """s = Shape<end=2>(x) t = Concat<axis=0>(s, rest) h = Reshape(x, t)
               n = Shape<start=1, end=2>(x) p = Slice(table, zero, n) y = Add(h, p)""",
            {"rest": [-1, 2], "zero": [0], "table": normal(64, 3, 2)},
            [(2, 19, 6), (3, 7, 6), (5, 33, 6), (2, 64, 6)],
            1,
        ),
        (
            "y = Slice(x, s, e) y1 = CumSum(x, a) y2 = Flatten(x)",
            {"s": [1, -1], "e": [MAX, MAX], "a": 1},
            [(2, 19), (3, 7), (4, 384)],
            1,
        ),
        (
            'y = Resize(x, , s) y1 = Resize<mode="linear">(x, , s)',
            {"s": floats(1, 1, 2, 0.5)},
            [(2, 2, 4, 6), (3, 2, 5, 9)],
            1,
        ),
        ("s = Shape(x) r = Mod(s, k) y = Sub(s, r)", {"k": 7}, [(9, 8), (14, 3)], 1),
        ("y = Slice(x, s, e)", {"s": [-4], "e": [6]}, [(5,), (3,), (9,), (12,)], 4),
        (BRANCH, {"zero": 0, "four": 4}, [(5,), (3,), (9,), (2,)], 2),
    ],
    ids=["heads", "slices", "resize", "remainders", "clamped slice", "branch"],
)
def test_new_sizes_reuse_a_program_only_where_they_may(body, weights, shapes, programs):
    model = model_of(body, {"x": normal(*shapes[0])}, symbolic=True, **weights)
    session = graft.Session(model.SerializeToString(), device="ref")
    for shape in shapes:
        inputs = {"x": normal(*shape)}
        assert_same(session.run(None, inputs), run_onnxruntime(model, inputs))
    assert session.stats()["programs"] == programs


@pytest.mark.parametrize(
    ("body", "weights", "said"),
    [
        ("y = Relu<slope=2.0>(x)", {}, "Relu 'y'.*attribute 'slope' is not supported"),
        ("[first] y = Neg(x, x)", {}, "Neg 'first'.*input 1, 'x', is not supported"),
        ("y, y1 = Neg(x)", {}, "output 1, 'y1', is not supported"),
        ("y = Add(x)", {}, "input 1 is missing"),
        ("y = Concat(x, x)", {}, "attribute 'axis' is missing"),
        ("y = Softmax<axis=1.0>(x)", {}, "'axis' must be an integer"),
        ("y = Softmax<axis=4>(x)", {}, "axis 4 is out of range"),
        ('y = Gelu<approximate="fast">(x)', {}, "approximate='fast'.*none, tanh"),
        ("y = Cast<to=17>(x)", {}, "float8e4m3fn is not supported"),
        ('y = Constant<value_string="a">()', {}, "'value_string' is not supported"),
        ("y = Reshape(x, s)", {"s": [5, -1]}, r"cannot reshape f32\[2,4,7,6\]"),
        ("y = Reshape(x, s)", {"s": [-1, -1]}, "only one size may be negative"),
        ("y = Reshape(x, s)", {"s": floats(336)}, "'s' must be a list of integers"),
        ("y = Slice(x, s, s, s, s)", {"s": [0]}, "must not be 0"),
        ("y, y1 = Split(x, s)", {"s": [1, 2]}, "cannot split axis 0"),
        ("y = Range(n, n, n)", {"n": 0}, "step is 0"),
        ("y = Gather(x, i)", {"i": 2}, "index 2 is out of range"),
        ("y = GatherND(x, i)", {"i": [[0, 4], [0, 0]]}, "out of range"),
        ("y = Conv(x, w, b)", {"w": normal(3, 4, 1, 1), "b": normal(1)}, "for each channel"),
        ("y = MaxPool<kernel_shape=[2]>(x)", {}, "'kernel_shape' must have 2 entries"),
        ('y = Einsum<equation="ij->i">(x)', {}, "'ij' does not name each axis"),
        ("y = com.microsoft.Attention<num_heads=1>(w, w)", {"w": normal(2)}, "'y'.*too few axes"),
        (
            "y = com.microsoft.GatherBlockQuantized(w, i, s)",
            {"w": np.zeros((2, 2), np.uint8), "i": 0, "s": normal(2)},
            r"f32\[\] has too few axes",
        ),
        ("y = MaxPool<kernel_shape=[1, 1], strides=[4294967296, 1]>(x)", {}, "fit in 32 bits"),
        ("y = Det(w)", {"w": np.zeros((0, 2**20, 2**20), np.float32)}, "columns to unroll"),
        ("y = Unique<axis=0>(w)", {"w": np.zeros((0, 2**20), np.float32)}, "columns to unroll"),
        (
            "s = SplitToSequence(w) y = SequenceLength(s)",
            {"w": np.zeros((2**40, 0), np.float32)},
            "pieces: the limit",
        ),
    ],
)
def test_a_bad_node_is_named(body, weights, said):
    with pytest.raises(graft.Error, match=f"(?s){said}"):
        run(model_of(body, {"x": IMAGE}, **weights), {"x": IMAGE})
