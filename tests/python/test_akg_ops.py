"""Every op of AKG's kernels, in both versions, against the reference."""

import json

import numpy as np
import pytest

import akg_reference as reference
import graft
from akg_kernels import Kernel, check, random_feed, run, session_of
from akg_reference import NZ, tiled
from akg_selector import UNARY

on_devices = pytest.mark.parametrize("device", ["cpu", "simnpu"])

BINARY = ["Add", "TensorAdd", "Sub", "Mul", "Div", "RealDiv", "Mod", "Pow", "Maximum", "Minimum"]
COMPARISONS = ["Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"]


def each(k, ops, *operands, **more):
    return [k.op(op, *operands, **more) for op in ops]


def sliced(k, begin, end, strides, /, **masks):
    lists = map(k.constant, (begin, end, strides))
    return k.StridedSlice(k.input([4, 5, 6]), *lists, **{f"{m}_mask": v for m, v in masks.items()})


def conv(k, channels, **attributes):
    data, weights = k.input([2, 9, 8, channels], "float16"), k.input([4, 3, 2, channels], "float16")
    return k.Conv2D(data, weights, **attributes)


def logic(k):
    a, b = k.input([3, 7], "bool"), k.input([7], "bool")
    each(k, ["LogicalAnd", "LogicalOr"], a, b)
    k.Select(k.LogicalNot(a), k.input([3, 1]), k.constant(2.5), dtype="float32")
    special = k.Div(k.ReLU(k.input([40])), k.ReLU(k.input([40])))
    each(k, ["IsNan", "IsInf"], special, dtype="bool")


def complex_product(k):
    z = k.input([3, 5], "complex64")
    real, imaginary = each(k, ["CReal", "CImag"], z, dtype="float32")
    k.Complex(k.Mul(real, imaginary), k.input([5]), dtype="complex64")


CASES = {
    "unary": lambda k: each(k, [*UNARY, "Reciprocal"], k.input([5, 13])),
    "unary in halves": lambda k: each(k, [*UNARY, "Reciprocal"], k.input([5, 13], "float16")),
    "unary integers": lambda k: each(k, ["Abs", "Neg", "Sign", "ReLU"], k.input([30], "int32")),
    "round to integer": lambda k: k.Round(
        k.constant([0.5, 1.5, 2.5, -0.5, -3.5, 2.6], "float32"), dtype="int32"
    ),
    "binary": lambda k: each(k, BINARY, k.input([4, 1, 9]), k.input([3, 1])),
    "binary integers": lambda k: each(
        k, ["Div", "RealDiv", "Mod", "Sub"], k.input([50], "int32"), k.input([50], "int32")
    ),
    "constants": lambda k: each(k, BINARY, k.constant([0.5, 1.5, 3.0], "float32"), k.input([2, 3])),
    "a whole exponent": lambda k: k.Pow(k.input([9]), k.constant(3)),
    "comparisons": lambda k: each(
        k, COMPARISONS, k.input([60], "int32"), k.input([60], "int32"), dtype="bool"
    ),
    "logic": logic,
    "casts": lambda k: [
        k.Cast(k.input([20]), dtype=to, dst_type=to) for to in ("float16", "int32", "int64", "bool")
    ],
    "cast, version 2": lambda k: k.Cast(k.input([20], "uint32"), k.constant(43), dtype="float32"),
    "sum of several": lambda k: k.AddN(*(k.input([3, 4]) for _ in range(5))),
    "complex": complex_product,
    "reductions": lambda k: [
        each(
            k,
            ["ReduceSum", "ReduceMax", "ReduceMin"],
            k.input([3, 4, 5]),
            axis=axis,
            keep_dims=keep,
        )
        for axis, keep in [(-1, False), ([0, 2], True), ([], False)]
    ],
    "reductions, 2": lambda k: [
        k.ReduceMin(k.input([3, 4]), k.constant(axis), skip_mode=skip)
        for axis, skip in [(0, False), ([-1], True), ([], False), ([], True)]
    ],
    "any": lambda k: [
        k.ElemAny(x, dtype="float16") for x in (k.input([9]), k.Neg(k.ReLU(k.input([9]))))
    ],
    "reshapes": lambda k: [
        k.Reshape(k.input([4, 6]), shape=[3, -1, 2]),
        k.ExpandDims(k.input([2, 3]), axis=-1),
        k.Squeeze(k.input([1, 3, 1]), axis=[2]),
        k.Squeeze(k.input([1, 3, 1]), axis=[]),
    ],
    "reshapes, 2": lambda k: [
        k.Reshape(k.input([4, 6]), k.constant([-1])),
        k.ExpandDims(k.input([2, 3]), k.constant(1)),
    ],
    "broadcasts": lambda k: [
        k.BroadcastTo(k.input([3, 1]), shape=[2, -1, 4]),
        k.BroadcastTo(k.constant(1.5), k.constant([2, 2])),
    ],
    "tiles": lambda k: [
        k.Tile(k.input([2, 3]), multiples=[2, 1, 3]),
        k.Tile(k.input([2, 3]), k.constant([2])),
    ],
    "transposes": lambda k: [
        k.Transpose(k.input([2, 3, 4]), perm=[1, 2, 0]),
        k.Transpose(k.input([2, 3]), k.constant([1, 0])),
    ],
    "concat": lambda k: k.Concat(k.input([2, 3]), k.input([2, 1]), k.input([2, 4]), axis=-1),
    "gathers": lambda k: [
        k.Gather(k.input([2, 9, 3]), k.input([4, 2], "int32"), axis=1),
        k.Gather(k.input([9, 3]), k.input([5], "uint32"), k.constant(0)),
    ],
    "one-hot": lambda k: [
        k.OneHot(
            k.input([4, 9], "int32"),
            k.constant(2.0),
            k.constant(-1.0),
            depth=6,
            axis=1,
            dtype="float32",
        ),
        k.OneHot(
            k.input([30], "int64"),
            k.constant(5),
            k.input([1]),
            k.input([1]),
            axis=-1,
            dtype="float32",
        ),
    ],
    "pads": lambda k: k.UnPadAkg(
        k.PadAkg(k.input([3, 4]), head=[1, 2], tail=[3, 1], pad_val=7), tail=[2, 0]
    ),
    "slices": lambda k: [
        sliced(k, [1, -1, 0], [3, 0, 2**63 - 1], [1, -2, 4]),
        sliced(k, [2, 2], [3, 3], [-1, 1], begin=1, end=2),
        sliced(k, [9, -9], [-9, 9], [-3, 2], end=1),
        sliced(k, [3], [1], [1]),
        sliced(k, [0, 0, -2], [0, 0, 0], [1, 1, 1], new_axis=1, ellipsis=2, shrink_axis=4),
        sliced(k, [1, 0, 1], [2, 0, 4], [1, 1, 2], shrink_axis=1, new_axis=2),
    ],
    "products": lambda k: [
        k.MatMul(
            k.input([5, 7], "float16"), k.input([7, 3], "float16"), k.input([3]), dtype="float32"
        ),
        k.MatMul(k.input([7, 5]), k.input([3, 7]), transpose_a=True, transpose_b=True),
        k.BatchMatMul(
            k.input([2, 3, 5, 7], "float16"), k.input([3, 4, 7], "float16"), transpose_b=True
        ),
    ],
    "convolutions": lambda k: [
        conv(k, 5, stride=[1, 1, 2, 1], dilation=[1, 1, 1, 3], pad_list=[1, 0, 2, 3]),
        conv(k, 16, stride=[1, 2], dilation=[2, 1], pad_list=[0, 0, 0, 0], dtype="float32"),
    ],
    "assignments": lambda k: [
        k.Assign(k.input([2, 3]), k.input([2, 3])),
        k.Assign(k.input([4]), k.constant(1.0)),
        k.InplaceAssign(k.input([3]), k.Exp(k.input([3])), k.input([5, 2]), fake_output=False),
    ],
}


def kernel_of(case, **fields):
    k = Kernel(**fields)
    case(k)
    return k.info()


@on_devices
@pytest.mark.parametrize("case", CASES)
def test_ops_match_the_reference(case, device):
    kernel = kernel_of(CASES[case], version=2 if case.endswith("2") else 1)
    check(kernel, session_of(kernel, device), random_feed(kernel))


@pytest.mark.parametrize("columns", [5, 48, 53])
@pytest.mark.parametrize("feature", reference.PANEL_WIDTHS)
def test_packed_panels(feature, columns):
    k = Kernel(process="cpu", target_info={"feature": feature})
    k.MatMul(k.input([3, 7]), k.input([7, columns]), pack_b=True)
    feed, width = random_feed(k.info()), reference.PANEL_WIDTHS[feature]
    a, b = feed.values()
    panels = [b[:, first : first + width].ravel() for first in range(0, columns, width)]
    (y,) = session_of(k.info(), "ref").run(None, feed | {"x1": np.hstack(panels).reshape(b.shape)})
    np.testing.assert_allclose(y, a @ b, atol=1e-5)


@on_devices
def test_an_overflow_of_halves_is_seen(device):
    k = Kernel()
    x = k.input([2], "float16")
    k.IsInf(k.Mul(x, x), dtype="bool")
    (y,) = session_of(k.info(), device).run(None, {"x0": np.float16([255, -256])})
    assert y.tolist() == [False, True]


@on_devices
def test_sums_of_halves_stay_wide_for_a_wide_result(device):
    k = Kernel()
    k.MatMul(k.input([1, 16], "float16"), k.input([16, 1], "float16"), dtype="float32")
    x = np.full([1, 16], 301, np.float16)
    assert session_of(k.info(), device).run(None, {"x0": x, "x1": x.T})[0] == 16 * 301**2


def test_a_constant_follows_its_sibling():
    k = Kernel()
    k.Mul(k.constant(0.1, "float16"), k.input([1]), dtype="float32")
    assert session_of(k.info()).run(None, {"x0": np.float32([1])})[0] == np.float32(0.1)


def test_the_forms_of_scalars_and_booleans():
    k = Kernel()
    flags = k.input([2], "int8", ori_data_type="bool")
    k.Select(flags, k.input([], "float"), k.input([1]), dtype="float32")
    session = session_of(k.info())
    assert [port.shape for port in session.get_inputs()] == [[2], [], [1]]
    for flag, shape in [(bool, ()), (np.int8, (1,))]:
        feed = {"x1": np.full(shape, 3, np.float32), "x2": np.full(shape, 4, np.float32)}
        assert session.run(None, feed | {"x0": np.array([2, 0], flag)})[0].tolist() == [3, 4]


def test_complex_arrays(cli, tmp_path):
    kernel = kernel_of(complex_product)
    (tmp_path / "k.info").write_text(json.dumps(kernel))
    session, feed = graft.Session(tmp_path / "k.info"), random_feed(kernel)
    assert session.get_inputs()[0] == graft.Port("x0", [3, 5], "tensor(complex64)")
    (expected,) = check(kernel, session, feed).values()
    z = feed["x0"]
    for form in (np.asfortranarray(z), z.astype(">c8"), np.stack([z.real, z.imag], -1)):
        assert np.array_equal(session.run(None, feed | {"x0": form})[0], expected)
        np.savez(tmp_path / "in.npz", **feed | {"x0": form})
        cli("run", "k.info", "-i", "in.npz", "-o", "out.npy")
        assert np.array_equal(np.load(tmp_path / "out.npy"), expected)
    np.savez(tmp_path / "in.npz", x1=z)
    assert "'x1' is real" in cli("run", "k.info", "-i", "in.npz", status=2).stderr


# Tiles

ROWS, COLUMNS = 21, 35
PADDED = {"format": NZ, "shape": [2, 3, 2, 16, 16]}
ONE_TILE = {"format": NZ, "shape": [1, 1, 16, 16]}


def padded_input(k, shape=(2, ROWS, COLUMNS), layout=NZ, dtype="float32"):
    stored = tiled(np.zeros(shape, dtype), layout).shape
    return k.input(stored, dtype, format=layout, ori_shape=list(shape))


def negative(*shape):
    return np.random.default_rng(0).uniform(-3, -1, shape).astype(np.float32)


@on_devices
def test_padding_stays_out_of_a_softmax(device):
    """Only the input has an ori_shape, and its padding is not even zero."""
    k = Kernel()

    def along_rows(op, x):
        tiles = k.op(op, x, axis=[1, -1], keep_dims=True, result={"shape": [2, 1, 2, 16, 1]})
        return tiles, k.Reshape(tiles, shape=[2, 32, 1])

    x = padded_input(k)
    greatest, _ = along_rows("ReduceMax", x)
    weights = k.Exp(k.Sub(x, greatest, result=PADDED), result=PADDED)
    softmax = k.RealDiv(weights, along_rows("ReduceSum", weights)[1], result=PADDED)
    least = k.ReduceMin(k.Neg(x, result=PADDED), axis=[], result={"shape": [1]})
    batch = k.ReduceSum(weights, axis=[0], result={"format": NZ, "shape": [3, 2, 16, 16]})
    shifted = k.Add(batch, k.constant(1.0), result={"format": NZ, "shape": [3, 2, 16, 16]})

    x = negative(2, ROWS, COLUMNS)
    session = session_of(k.info(softmax, greatest, least, shifted), device)
    actual = session.run(None, {"x0": tiled(x, NZ, padding=np.nan)})
    e = np.exp(x - x.max(-1, keepdims=True))
    greatest = tiled(x.max(-1, keepdims=True), NZ)[..., :1]
    expected = [
        tiled(e / e.sum(-1, keepdims=True), NZ),
        greatest,
        -x.max(),
        tiled(e.sum(0) + 1, NZ),
    ]
    for y, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(y, wanted, rtol=1e-5)


def test_padding_is_still_known_after_a_product_and_a_broadcast():
    k = Kernel()
    y = k.MatMul(padded_input(k, [5, 7]), padded_input(k, [7, 3]), result=ONE_TILE)
    two_tiles = {"format": NZ, "shape": [2, 1, 1, 16, 16]}
    k.Exp(k.Mul(y, k.input([2, 1, 1]), result=two_tiles), result=two_tiles)
    a, b, scales = negative(5, 7), negative(7, 3), negative(2, 1, 1) / 50
    (y,) = session_of(k.info()).run(None, {"x0": tiled(a, NZ), "x1": tiled(b, NZ), "x2": scales})
    np.testing.assert_allclose(y, tiled(np.exp(a @ b * scales), NZ), rtol=1e-5)


def assigned(k, x):
    target = k.input(x["shape"])
    k.Assign(target, x)
    return target


# Each keeps the greatest element of a [5, 20] matrix, which is stored as [2, 1, 16, 16].
DETOURS = {
    "same shape": lambda k, x: k.Reshape(x, shape=x["shape"], result={"format": NZ}),
    "flat": lambda k, x: k.Reshape(x, shape=[512]),
    "transposed": lambda k, x: k.Transpose(x, perm=[1, 0, 3, 2], result={"format": NZ}),
    "dense": lambda k, x: k.Add(x, k.constant(0.0)),
    "expanded": lambda k, x: k.ExpandDims(x, axis=[0], result={"format": NZ}),
    "repeated": lambda k, x: k.Tile(x, multiples=[1, 2, 1, 1], result={"format": NZ}),
    "joined": lambda k, x: k.Concat(x, x, axis=1, result={"format": NZ}),
    "picked": lambda k, x: k.Gather(x, k.constant([1, 0]), axis=0),
    "padded": lambda k, x: k.PadAkg(x, head=[1, 0, 0, 0], tail=[0] * 4, pad_val=-9),
    "reduced": lambda k, x: k.ReduceMax(x, axis=[0, 3], keep_dims=False),
    "assigned": assigned,
}


@pytest.mark.parametrize("detour", DETOURS)
def test_padding_is_followed_wherever_it_goes(detour):
    k, x = Kernel(), negative(5, 20)
    moved = DETOURS[detour](k, padded_input(k, x.shape))
    same = {key: moved[key] for key in ("format", "shape") if key in moved}
    kernel = k.info(k.ReduceMax(k.Sub(moved, k.constant(1.0), result=same), axis=[]))
    feed = random_feed(kernel) | {"x0": tiled(x, NZ, padding=np.nan)}
    assert session_of(kernel, "ref").run(None, feed)[0] == x.max() - 1


@on_devices
def test_channels_stay_padded_after_pooling(device):
    k, x = Kernel(), negative(1, 3, 2, 2)
    pooled = {"format": "NC1HWC0", "shape": [1, 1, 1, 1, 16]}
    y = k.ReduceMax(padded_input(k, x.shape, "NC1HWC0"), axis=[2, 3], keep_dims=True, result=pooled)
    kernel = k.info(k.ReduceMax(y, axis=[]), k.Exp(y, result=pooled))
    greatest, e = session_of(kernel, device).run(None, {"x0": tiled(x, "NC1HWC0")})
    assert greatest == x.max()
    np.testing.assert_allclose(e, tiled(np.exp(x.max((2, 3), keepdims=True)), "NC1HWC0"), rtol=1e-5)


def test_a_product_of_transposed_tiles_keeps_their_padding():
    k, a, b = Kernel(), negative(7, 5), negative(7, 3)
    flipped = k.Transpose(padded_input(k, a.shape), perm=[1, 0, 3, 2], result=ONE_TILE)
    y = k.MatMul(flipped, padded_input(k, b.shape), k.input([3]), result=ONE_TILE)
    k.Exp(k.Neg(y, result=ONE_TILE), result=ONE_TILE)
    feed = {"x0": tiled(a, NZ), "x1": tiled(b / 50, NZ), "x2": b[0]}
    (y,) = session_of(k.info(), "ref").run(None, feed)
    np.testing.assert_allclose(y, tiled(np.exp(-(a.T @ b / 50 + b[0])), NZ), rtol=1e-5)


def test_a_tiled_constant_says_nothing_of_padding():
    k, x = Kernel(), negative(1, 1, 16, 16)
    two = k.constant(2.0) | ONE_TILE | {"ori_shape": [1]}
    k.Mul(k.input(x.shape, format=NZ), two, result=ONE_TILE)
    assert np.array_equal(session_of(k.info()).run(None, {"x0": x})[0], 2 * x)


@pytest.mark.parametrize("described", ["a", "b", "result"])
def test_one_ori_shape_keeps_padding_out_of_a_product(described):
    k = Kernel()
    a, b = padded_input(k, [5, ROWS]), padded_input(k, [COLUMNS, ROWS])
    result = {"format": NZ, "shape": [3, 1, 16, 16], "ori_shape": [5, COLUMNS]}
    for name, desc in {"a": a, "b": b, "result": result}.items():
        if name != described:
            del desc["ori_shape"]
    if described != "result":
        a, b = (k.Exp(x, result={"format": NZ, "shape": x["shape"]}) for x in (a, b))
    k.MatMul(a, b, k.input([COLUMNS]), transpose_b=True, result=result)

    x, w, bias = negative(5, ROWS), negative(COLUMNS, ROWS), negative(COLUMNS)
    (y,) = session_of(k.info()).run(None, {"x0": tiled(x, NZ), "x1": tiled(w, NZ), "x2": bias})
    expected = (x @ w.T if described == "result" else np.exp(x) @ np.exp(w).T) + bias
    rows = 5 if described == "b" else 16  # Then nothing tells that the other rows are padding.
    np.testing.assert_allclose(y[:, :, :rows], tiled(expected, NZ)[:, :, :rows], atol=1e-4)


@on_devices
@pytest.mark.parametrize("layout", [NZ, "NC1HWC0", "FRACTAL_Z"])
def test_tiles_are_where_the_format_says(layout, device):
    """An elementwise op alone would hide a wrong order, so this one adds a dense tensor."""
    k, shape = Kernel(), [19, 37, 2, 3]
    x = padded_input(k, shape, layout)
    y = k.Add(x, k.input(shape), result={"format": layout, "shape": x["shape"]})
    flags = {"format": layout, "shape": tiled(np.zeros(shape, bool), layout).shape}
    k.Less(y, k.constant(-4.0), dtype="bool", result=flags)
    a, b = negative(*shape), negative(*shape)[::-1]
    feed = {"x0": tiled(a, layout, padding=9), "x1": b}
    assert np.array_equal(
        session_of(k.info(), device).run(None, feed)[0], tiled(a + b < -4, layout)
    )


@pytest.mark.parametrize("axes", ["NHWC", "HWCN"])
def test_an_ori_shape_is_in_the_order_of_its_format(axes):
    k, x = Kernel(), negative(2, 19, 3, 4)
    before = x.transpose(["NCHW".index(axis) for axis in axes])
    stored = {"format": "NC1HWC0", "shape": [2, 2, 3, 4, 16]}
    desc = k.input(stored["shape"], format="NC1HWC0", ori_shape=before.shape, ori_format=axes)
    k.Mul(desc, k.input(before.shape), result=stored)
    (y,) = session_of(k.info()).run(None, {"x0": tiled(x, "NC1HWC0"), "x1": before})
    assert np.array_equal(y, tiled(x * x, "NC1HWC0"))


def test_formats_that_only_the_attributes_give():
    k, a, b = Kernel(), negative(32, 48), negative(48, 16)
    x = [k.input(tiled(matrix, NZ).shape) for matrix in (a, b)]
    k.MatMul(*x, left_format=NZ, right_format=NZ, result={"shape": [1, 2, 16, 16]})
    (y,) = session_of(k.info()).run(None, {"x0": tiled(a, NZ), "x1": tiled(b, NZ)})
    np.testing.assert_allclose(y, tiled(a @ b, NZ), rtol=1e-5)


# Paged caches

LENGTHS, BLOCK, CACHE = [7, 0, 1, 12, 4], 4, [9, 4, 2, 16]
TABLES = [[3, 1, -77], [99, 99, 99], [0, 2**31 - 1, 9], [5, 6, 2], [7, -(2**31), 1000]]


def paged_feed(kernel, *names):
    """The caches are NaN wherever no sequence has a position."""
    feed = random_feed(kernel, low=-1)
    live = np.zeros(CACHE[:2], bool)
    for table, length in zip(TABLES, LENGTHS, strict=True):
        for j in range(length):
            live[table[j // BLOCK], j % BLOCK] = True
    keys, values, tables, lengths = names
    feed[keys][~live] = feed[values][~live] = np.nan
    return feed | {tables: np.int32(TABLES), lengths: np.int32(LENGTHS)}


def attend(k, op, dtype, heads, *more, **attributes):
    operands = [k.input([5, heads, 16], dtype), k.input(CACHE, dtype), k.input(CACHE, dtype)]
    operands += [k.input([5, 3], "int32"), k.input([5], "int32")]
    k.op(op, *operands, *(k.input(shape, dtype) for shape in more), **attributes)


@on_devices
@pytest.mark.parametrize(
    ("dtype", "heads", "attributes"), [("float16", 6, {}), ("float32", 2, {"scale_value": 0.1})]
)
def test_paged_attention(device, dtype, heads, attributes):
    kernel = kernel_of(lambda k: attend(k, "PagedAttention", dtype, heads, **attributes))
    check(kernel, session_of(kernel, device), paged_feed(kernel, "x1", "x2", "x3", "x4"))


@on_devices
@pytest.mark.parametrize("width", [7, 12, 20])
def test_paged_attention_with_a_mask(device, width):
    kernel = kernel_of(lambda k: attend(k, "PagedAttentionMask", "float16", 4, [5, 4, 1, width]))
    feed = paged_feed(kernel, "x1", "x2", "x3", "x4")
    feed["x4"] = np.minimum(feed["x4"], width)
    for mask, length in zip(feed["x5"], feed["x4"], strict=True):
        mask[..., length:] = np.nan
    check(kernel, session_of(kernel, device), feed)


@on_devices
def test_a_block_that_is_needed_must_exist(device):
    kernel = kernel_of(lambda k: attend(k, "PagedAttention", "float16", 2))
    feed = paged_feed(kernel, "x1", "x2", "x3", "x4") | {"x4": np.int32([7, 1, 1, 1, 1])}
    with pytest.raises(graft.Error, match=r"(?s)PagedAttention.*99 is out of range"):
        run(session_of(kernel, device), feed)


@on_devices
def test_attention_reads_what_was_just_cached(device):
    k = Kernel()
    caches = [k.input(CACHE, "float16"), k.input(CACHE, "float16")]
    tables, lengths, slots = (k.input(shape, "int32") for shape in ([5, 3], [5], [5]))
    k.ReshapeAndCache(
        k.input([5, 2, 16], "float16"), k.input([5, 2, 16], "float16"), *caches, slots
    )
    k.PagedAttention(k.input([5, 4, 16], "float16"), *caches, tables, lengths)
    kernel = k.info()
    session, feed = session_of(kernel, device), paged_feed(kernel, "x0", "x1", "x2", "x3")
    for written in ([6, -1, 0, 11, 31], [-1, 35, 6, 6, -5], [-1] * 5):
        actual = check(kernel, session, feed | {"x4": np.int32(written)})
    assert np.array_equal(actual["x0"], feed["x0"], equal_nan=True)


# What the caller sees of assignments


@pytest.fixture
def doubling(tmp_path):
    """Doubles x0 in place, and then gives the old value and the new value plus 1."""
    k = Kernel()
    x = k.input([2, 3])
    old = k.Reshape(x, shape=[2, 3])
    k.Assign(x, k.Add(x, x))
    (tmp_path / "k.info").write_text(json.dumps(k.info(old, k.Add(x, k.constant(1.0)))))
    return tmp_path / "k.info"


X = np.arange(6, dtype=np.float32).reshape(2, 3)


@on_devices
@pytest.mark.parametrize("how", ["run", "run_on_device"])
def test_a_writable_array_is_overwritten(doubling, device, how):
    session = graft.Session(doubling, device=device)
    whole = np.full((4, 6), -1, np.float32)
    for x in (X.copy(), X.astype(">f4"), np.asfortranarray(X), whole[::-2, 1::2]):
        x[...] = X
        old, later, new = getattr(session, how)(None, {"x0": x})
        assert np.array_equal([old, later, new, x], [X, 2 * X + 1, 2 * X, 2 * X])
        getattr(session, how)(["t0"], {"x0": x})
        assert np.array_equal([new, x], [2 * X, 4 * X])
    assert np.count_nonzero(whole == -1) == 18


def test_other_arrays_are_left_alone(doubling, tmp_path, cli):
    np.save(tmp_path / "x.npy", X)
    frozen = X.copy()
    frozen.flags.writeable = False
    mapped = [np.load(tmp_path / "x.npy", mode) for mode in ("r", "r+")]
    session = graft.Session(doubling, device="simnpu")
    for x in (frozen, *mapped, np.asarray(mapped[1]), session.to_device(X)):
        assert np.array_equal(session.run(["x0"], {"x0": x})[0], 2 * X)
        assert np.array_equal(x, X)
    cli("run", "k.info", "-i", "x0=x.npy", "-o", "out.npz")
    assert np.array_equal(np.load(tmp_path / "out.npz")["x0"], 2 * X)
    assert np.array_equal(np.load(tmp_path / "x.npy"), X)


@pytest.mark.parametrize("command", ["run", "bench", "explain"])
def test_every_command_takes_a_kernel(doubling, cli, command):
    assert cli(command, doubling, *(["--runs", 2] if command == "bench" else [])).stdout


def test_a_product_of_halves_into_fp32_stays_on_the_matrix_unit():
    a, y = (
        {"tensor_name": name, "shape": [2, 2], "data_type": dtype}
        for name, dtype in [("a", "float16"), ("y", "float32")]
    )
    product = {"name": "MatMul", "input_desc": [[a], [a]], "output_desc": [y]}
    text = json.dumps({"input_desc": [[a]], "op_desc": [product], "output_desc": [y]})
    session = graft.Session(text.encode(), device="simnpu", fallback="error")
    assert (
        session.run(None, {"a": np.full((2, 2), 300, np.float16)})[0].tolist() == [[18e4] * 2] * 2
    )
