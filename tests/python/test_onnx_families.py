"""The larger families of ops against ONNX Runtime, in forms that the onnx package leaves out."""

import itertools

import numpy as np
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

import graft
from helpers import assert_close, normal
from onnx_models import DEVICES, IMAGE, assert_same, case, floats, model_of, run, run_onnxruntime

RANDOM = np.random.default_rng(0)


def integers(low, high, *shape, dtype=np.int64):
    return RANDOM.integers(low, high, shape, dtype)


def recurrent(op, how="", inputs="b, , h", directions=1):
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    return case(
        f"y, y1{', y2' * (op == 'LSTM')} = {op}<hidden_size=5{how}>(x, w, r, {inputs})",
        normal(6, 3, 4),
        w=normal(directions, gates * 5, 4, seed=1),
        r=normal(directions, gates * 5, 5, seed=2) / 2,
        b=normal(directions, gates * 10, seed=3),
        h=normal(directions, 3, 5, seed=4),
        p=normal(directions, 15, seed=5),
        n=np.int32([6, 1, 4]),
    )


BOTH_WAYS = ', direction="bidirectional"'

RECURRENT = [
    *(
        recurrent(op, how, inputs, 2 if how == BOTH_WAYS else 1)
        for op in ["RNN", "GRU", "LSTM"]
        for how in ["", ', direction="reverse"', BOTH_WAYS]
        for inputs in ["b, , h", ", n"]
    ),
    recurrent("GRU", ", linear_before_reset=1" + BOTH_WAYS, "b, n, h", 2),
    recurrent("GRU", ', clip=0.5, activations=["HardSigmoid", "Softsign"]'),
    recurrent("RNN", ', activations=["Relu", "Tanh"]' + BOTH_WAYS, "b, n", 2),
    recurrent("LSTM", BOTH_WAYS, "b, n, h, h, p", 2),
    recurrent("LSTM", ", input_forget=1, clip=1.0"),
    recurrent(
        "LSTM",
        """, activations=["HardSigmoid", "LeakyRelu", "ScaledTanh"],
           activation_alpha=[0.3, 0.1, 1.5], activation_beta=[0.4, 0.7]""",
    ),
]

BOXES = floats([0, 0, 5, 6], [1.2, 0.4, 2.1, 1.3], [-3, 2, 9, 14], [4, 4, 4, 4])

SAMPLING = [
    *(
        case(
            f'y = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={align}>(x, g)',
            g=normal(2, 3, 5, 2) * (0.3 if mode == "cubic" else 1.5),
        )
        for mode, padding, align in itertools.product(
            ["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1]
        )
    ),
    case("y = GridSample(x, g)", normal(1, 2, 3, 4, 5), g=normal(1, 2, 2, 3, 3)),
    *(
        case(
            f"y = RoiAlign<output_height=2, output_width=3, {how}>(x, boxes, i)",
            opset=opset,
            boxes=BOXES,
            i=[1, 0, 0, 1],
        )
        for how in ["sampling_ratio=2", "spatial_scale=0.8", 'mode="max", sampling_ratio=1']
        for opset in [10, 16]
    ),
    case(
        "y = MaxRoiPool<pooled_shape=[2, 3], spatial_scale=0.9>(x, boxes)",
        boxes=np.hstack([floats([1], [0], [0], [1]), BOXES]),
    ),
    case(
        """y = DeformConv<group=2, offset_group=2, strides=[2, 1], pads=[1, 0, 1, 1],
                          dilations=[1, 2]>(x, w, offsets, b, mask)""",
        w=normal(6, 2, 3, 2),
        offsets=normal(2, 24, 4, 5),
        b=normal(6),
        mask=normal(2, 12, 4, 5),
    ),
    case("y = AffineGrid(x, s)", normal(2, 2, 3), s=[2, 1, 3, 5]),
]

WINDOWS = [
    *(
        case(f"y = ConvTranspose<{how}>(x, w)", normal(2, 4, 5), w=normal(4, 3, taps))
        for taps, how in [
            (16, "strides=[8], pads=[4, 4]"),
            (2, "strides=[5], output_padding=[3]"),
            (3, "dilations=[3], pads=[2, 7]"),
            (3, "strides=[2], pads=[5, 1], output_padding=[1], group=4"),
            (4, "strides=[4], dilations=[2]"),
        ]
    ),
    case("y = ConvTranspose<strides=[2, 1, 3]>(x, w)", IMAGE[None], w=normal(2, 3, 2, 2, 3)),
    *(
        case(f"y, y1 = MaxPool<kernel_shape=[3, 2], strides=[2, 3], {how}>(x)", IMAGE.round())
        for how in ["pads=[1, 1, 0, 1], ceil_mode=1", "storage_order=1, dilations=[2, 1]"]
    ),
    case(
        """p, i = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x) s = Shape(x)
           y = MaxUnpool<kernel_shape=[2, 2], strides=[2, 2]>(p, i, s)"""
    ),
    case(
        "y = Col2Im<strides=[2, 1], pads=[1, 0, 0, 1], dilations=[1, 2]>(x, s, k)",
        normal(2, 12, 8),
        s=[5, 5],
        k=[3, 2],
    ),
]

INDEXING = [
    case("y, y1 = TopK<axis=1, largest=0>(x, k)", IMAGE.round(), k=[3]),
    case("y, y1 = TopK<k=2>(x)", opset=9),
    case(
        'y = ScatterElements<axis=2, reduction="add">(x, i, u)',
        i=integers(-7, 7, 1, 3, 9, 6),
        u=normal(1, 3, 9, 6),
    ),
    case('y = ScatterND<reduction="max">(x, i, u)', i=[[1, -1], [0, 2], [1, 3]], u=normal(3, 7, 6)),
    case("y = ReverseSequence<batch_axis=0, time_axis=1>(x, n)", n=[3, 1]),
    case("y = CenterCropPad<axes=[-1, 2]>(x, s)", s=[3, 10]),
    case("y = Det(x)", normal(3, 6, 6)),
    case("y = Det(x)", floats([0, 1, 2], [0, 3, 4], [0, 5, 7])),
    case(
        "y, y1 = SoftmaxCrossEntropyLoss<ignore_index=1>(x, labels, w)",
        labels=integers(0, 4, 2, 7, 6),
        w=floats(1, 2, 3, 4),
    ),
]

BYTES = integers(0, 256, 2, 4, 7, 6, dtype=np.uint8)
SCALE, ZERO = np.float32(0.037), np.uint8(113)

QUANTISED = [
    case("y, y1, y2 = DynamicQuantizeLinear(x)"),
    case("y, y1, y2 = DynamicQuantizeLinear(x)", np.zeros(3, np.float32)),
    case(
        "y = QuantizeLinear<axis=-3>(x, s, z) y1 = DequantizeLinear<axis=1>(y, s, z)",
        s=floats(0.01, 0.1, 0.25, 3),
        z=np.int8([-100, 0, 3, 127]),
    ),
    case(
        "y = DequantizeLinear<axis=2, block_size=4>(x, s, z)",
        BYTES,
        21,
        s=normal(2, 4, 2, 6),
        z=BYTES[:, :, :2],
    ),
    case("y = MatMulInteger(x, w, z, zs)", BYTES, w=BYTES[0, 0].T, z=ZERO, zs=BYTES[1, 1, :, 1]),
    case(
        "y = ConvInteger<group=2, pads=[1, 2, 0, 1]>(x, w, z, z)",
        BYTES,
        w=integers(0, 256, 6, 2, 3, 3, dtype=np.uint8),
        z=ZERO,
    ),
    case(
        "y = QLinearConv<pads=[1, 1, 1, 1]>(x, s, z, w, ws, wz, s, z, b)",
        BYTES,
        w=integers(-64, 64, 3, 4, 3, 3, dtype=np.int8),
        ws=floats(0.001, 0.002, 0.004),
        wz=np.int8([0, 0, 0]),
        b=np.int32([-9000, 0, 5000]),
        s=SCALE,
        z=ZERO,
    ),
]

TOKENS = normal(2, 5, 16)
ROW = normal(16, seed=1)
ANGLES = {"cos": np.cos(normal(12, 8)), "sin": np.sin(normal(12, 8))}


def microsoft(body, x=TOKENS, **weights):
    outputs, call = body.split(" = ", 1)
    return case(f"{outputs} = com.microsoft.{call}", x, **weights)


def grouped(how="", more="", past=3, room=3, tokens=1, batch=2):
    """Packed queries, keys and values. The last sequence of a batch has the longest past."""
    lengths = [max(past - 1, 0) + tokens] * (batch - 1) + [past + tokens]
    filled = np.arange(room)[:, None] < past
    return microsoft(
        f"""y, y1, y2 = GroupQueryAttention<num_heads=4, kv_num_heads=2{how}>
            (x, , , k, v, lengths, total{more})  # {past} of {room}, {tokens}\n""",
        normal(batch, tokens, 128),
        k=normal(batch, 2, room, 16, seed=1) * filled,
        v=normal(batch, 2, room, 16, seed=2) * filled,
        lengths=np.int32(lengths) - 1,
        total=np.int32(past + tokens),
        at=integers(0, 12, batch, tokens),
        bias=normal(1, 4, tokens, past + tokens),
        sinks=normal(4),
        **ANGLES,
    )


MICROSOFT = [
    microsoft("y = Gelu(x)"),
    microsoft("y = QuickGelu<alpha=1.5>(x)"),
    microsoft("y = FastGelu(x, b)", b=ROW),
    microsoft("y = BiasGelu(x, b)", b=ROW),
    microsoft("y, , , y1 = SkipLayerNormalization(x, s, g, g, g)", s=TOKENS[::-1], g=ROW),
    microsoft("y, , , y1 = SkipSimplifiedLayerNormalization(x, s, g)", s=TOKENS[:1], g=ROW),
    case("y = SimplifiedLayerNormalization<epsilon=0.1>(x, g)", TOKENS, g=ROW),
    microsoft(
        "y, y1, y2 = EmbedLayerNormalization(x, kinds, words, places, table, g, g, mask)",
        integers(0, 9, 2, 5, dtype=np.int32),
        kinds=integers(0, 2, 2, 5, dtype=np.int32),
        words=normal(9, 16),
        places=normal(7, 16, seed=1),
        table=normal(2, 16, seed=2),
        g=ROW,
        mask=np.int32([[1, 1, 1, 0, 0], [1] * 5]),
    ),
    microsoft(
        'y = FusedConv<activation="Clip", activation_params=[-0.5, 2.0]>(x, w, b, x)',
        IMAGE,
        w=normal(4, 4, 1, 1),
        b=normal(4),
    ),
    microsoft(
        'y = FusedGemm<activation="LeakyRelu", activation_alpha=0.2, transB=1>(x, x, b)',
        TOKENS[0],
        b=normal(5),
    ),
    microsoft("y = FusedMatMul<transB=1, alpha=0.5>(x, w)", w=normal(3, 16)),
    microsoft("y = FusedMatMul<transBatchA=1, transA=1>(x, w)", w=normal(5, 2, 3)),
    *(
        microsoft(
            f"y, y1 = Attention<num_heads=4{how}>(x, w, b, mask{more})  # {np.shape(mask)}\n",
            w=normal(16, 48) / 4,
            b=normal(48),
            mask=np.int32(mask),
            past=normal(2, 2, 4, 3, 4),
            bias=normal(1, 4, 5, 5),
        )
        for how, mask, more in [
            ("", [3, 5], ""),
            ("", [4, 5, 0, 2], ""),
            (", scale=0.1", [[1, 0, 1, 1, 0], [1] * 5], ", , bias"),
            ("", integers(0, 2, 2, 5, 5) | np.eye(5, dtype=int), ""),
            (", unidirectional=1", np.ones((2, 8)), ", past"),
        ]
    ),
    microsoft(
        "y = Attention<num_heads=2, qkv_hidden_sizes=[8, 8, 12]>(x, w, b)",
        w=normal(16, 28) / 4,
        b=normal(28),
    ),
    microsoft(
        "y, y1, y2 = MultiHeadAttention<num_heads=4, unidirectional=1>(x, x, x, b, , , k, k)",
        b=normal(48),
        k=normal(2, 4, 3, 4),
    ),
    microsoft(
        "y = MultiHeadAttention<num_heads=4>(x, k, k, , mask, bias)",
        k=normal(2, 4, 3, 4),
        mask=np.int32([[1, 1, 0], [1, 1, 1]]),
        bias=normal(2, 1, 5, 3),
    ),
    grouped(past=0, room=0, tokens=5),
    grouped(),
    grouped(room=9, batch=1),
    grouped(", do_rotary=1", ", cos, sin"),
    grouped(", do_rotary=1, rotary_interleaved=1", ", cos, sin, at, bias"),
    grouped(", do_rotary=1, local_window_size=2", ", cos, sin", tokens=4, batch=1),
    grouped(", softcap=1.5, scale=0.4", tokens=2, batch=1),
    grouped(", smooth_softmax=1"),
    grouped("", ", , , , , sinks", past=0, room=0, tokens=3),
    microsoft("y = RotaryEmbedding(x, at, cos, sin)", at=[3], **ANGLES),
    microsoft(
        "y = RotaryEmbedding<interleaved=1, rotary_embedding_dim=16, num_heads=3>(x, at, cos, sin)",
        normal(2, 3, 5, 20),
        at=integers(0, 12, 2, 5),
        **ANGLES,
    ),
    *(
        microsoft(
            f"y = MatMulNBits<K=40, N=6, bits={bits}, block_size=16>(x, w, s{more})",
            normal(2, 3, 40),
            w=integers(0, 256, 6, 3, 2 * bits, dtype=np.uint8),
            s=normal(6, 3),
            z=integers(0, 256, 6, -(-3 * bits // 8), dtype=np.uint8),
            real=normal(6, 3, seed=1),
            b=normal(6),
        )
        for bits, more in [(4, ""), (4, ", z, , b"), (4, ", real"), (8, ", z"), (2, "")]
    ),
    *(
        microsoft(
            f"y = GatherBlockQuantized<bits=4, block_size=16>(w, x, s{more})",
            integers(-6, 6, 2, 3),
            w=integers(0, 256, 6, 32, dtype=np.uint8),
            s=normal(6, 4),
            z=integers(0, 256, 6, 2, dtype=np.uint8),
        )
        for more in ["", ", z"]
    ),
    microsoft(
        "y = DynamicQuantizeMatMul(x, w, s, z, b)",
        w=integers(0, 256, 16, 5, dtype=np.uint8),
        s=abs(normal(5)),
        z=integers(0, 256, 5, dtype=np.uint8),
        b=normal(5),
    ),
    microsoft("y = MatMulIntegerToFloat(x, w, s, s, z)", BYTES, w=BYTES[0, 0].T, s=SCALE, z=ZERO),
    microsoft(
        "y = QAttention<num_heads=2>(x, w, b, s, ws, , z, z)",
        BYTES[0],
        w=integers(0, 256, 6, 24, dtype=np.uint8),
        b=normal(24),
        s=SCALE,
        ws=SCALE / 10,
        z=ZERO,
    ),
    microsoft(
        "y = QGemm<transB=1, alpha=0.5>(x, s, z, w, ws, wz, b)",
        BYTES[0, 0],
        w=BYTES[1, 1, :3],
        ws=floats(0.1, 0.2, 0.3),
        wz=np.uint8([1, 128, 200]),
        b=np.int32([-9000, 0, 5000]),
        s=SCALE,
        z=ZERO,
    ),
    *(
        microsoft(f"y = {call}", BYTES, w=BYTES[1, :1], s=SCALE, t=np.float32(0.0613), z=ZERO)
        for call in [
            "QLinearAdd(x, s, z, w, s, z, t, z)",
            "QLinearMul(x, s, z, w, s, z, t, z)",
            "QLinearSigmoid(x, s, z, t, z)",
            "QLinearLeakyRelu<alpha=0.3>(x, s, z, t, z)",
            "QLinearGlobalAveragePool(x, s, z, t, z)",
            "QLinearConcat<axis=1>(t, z, x, s, z, x, t, z)",
            "DequantizeLinear(x, s, z)",
        ]
    ),
    microsoft("y = QuantizeLinear(x, s, z)", s=SCALE, z=ZERO),
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("symbolic", [False, True], ids=["fixed", "symbolic"])
@pytest.mark.parametrize(
    ("body", "x", "opset", "weights"),
    RECURRENT + SAMPLING + WINDOWS + INDEXING + QUANTISED + MICROSOFT,
)
def test_ops_match_onnxruntime(body, x, opset, weights, symbolic, device):
    model = model_of(body, {"x": x}, opset, symbolic, **weights)
    assert_same(run(model, {"x": x}, device), run_onnxruntime(model, {"x": x}))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("length", [1, 7, 64, 67, 400, 8192])
def test_fourier_transforms_match_numpy(length, device):
    x = normal(2, 90, 2)
    body = """y = DFT(x, n) y1 = DFT<inverse=1>(x, n) y2 = DFT<inverse=1, onesided=1>(x, n)
              real, imaginary = Split<axis=2, num_outputs=2>(x) y3 = DFT<onesided=1>(real, n)"""
    z = x[..., 0].astype(np.float64) + 1j * x[..., 1]

    def parts(y):
        return np.stack([y.real, y.imag] if np.iscomplexobj(y) else [y], -1).astype(np.float32)

    expected = [f(z, length) for f in (np.fft.fft, np.fft.ifft, np.fft.irfft)]
    expected.append(np.fft.rfft(z.real, length))
    actual = run(model_of(body, {"x": x}, symbolic=True, n=length), {"x": x}, device)
    assert_same(actual, [parts(y) for y in expected])


def test_the_last_bin_of_a_real_signal_is_real():
    inputs = {"x": normal(2, 100, 1)}
    (y,) = run(model_of("y = STFT(x, step, , n)", inputs, step=5, n=20), inputs)
    assert y.shape == (2, 17, 11, 2)
    assert not y[:, :, [0, -1], 1].any()


BLOCKS = {
    32: {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36}
    | {"iq4_nl": 18, "mxfp4": 17},
    256: {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292}
    | {"iq4_xs": 136, "tq2_0": 66},
}
"""The bytes in a block of so many numbers."""


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("count", "name"), [(n, name) for n in BLOCKS for name in BLOCKS[n]])
def test_packed_blocks_match_the_onnx_reference(count, name, device):
    inputs = {"x": integers(0, 256, 6 * BLOCKS[count][name], dtype=np.uint8)}
    body = f'y = DequantizePacked<format="gguf:{name}", shape=[3, {2 * count}]>(x)'
    model = model_of(body, inputs, 29)
    (ours,), (theirs,) = run(model, inputs, device), ReferenceEvaluator(model).run(None, inputs)
    for row, expected in zip(ours.reshape(6, -1), theirs.reshape(6, -1), strict=True):
        assert_same([row], [expected])


def test_a_recurrent_layer_compiles_once_for_every_length():
    body, x, opset, weights = recurrent("LSTM", BOTH_WAYS, "b", 2).values
    model = model_of(body, {"x": x}, opset, symbolic=True, **weights)
    session = graft.Session(model.SerializeToString(), fallback="error")
    for shape in [(6, 3, 4), (50, 8, 4), (2, 2, 4)]:
        inputs = {"x": normal(*shape)}
        assert_same(session.run(None, inputs), run_onnxruntime(model, inputs))
    assert session.stats()["programs"] == 1


COUNT = 40_000
CHANCES = floats(0.1, 0, 0.6, 0.3)

DISTRIBUTIONS = [
    (
        "y = RandomUniformLike<low=-1.0, high=3.0{}>(x)",
        [-1, 0, 1, 2.9, 3],
        [0, 0.25, 0.5, 0.975, 1],
    ),
    (f"y = RandomUniform<shape=[{COUNT}], dtype=11{{}}>()", [0, 0.3, 1], [0, 0.3, 1]),
    ("y = RandomNormalLike<mean=1.0, scale=2.0{}>(x)", [-3, 1, 3], [0.0228, 0.5, 0.8413]),
    (f"y = RandomNormal<shape=[{COUNT}]{{}}>()", [-1, 0, 2], [0.1587, 0.5, 0.9772]),
    ("y = Bernoulli<dtype=6{}>(x)", [0, 1, 2], [0, 0.75, 1]),
    (f"y = Multinomial<sample_size={COUNT}{{}}>(logits)", [1, 2, 3, 4], np.cumsum(CHANCES)),
]
"""Each with the share of its numbers that lie below some limits."""


@pytest.mark.parametrize(("body", "limits", "shares"), DISTRIBUTIONS)
def test_random_ops(body, limits, shares):
    inputs = {"x": np.full(COUNT, 0.25, np.float32)}
    with np.errstate(divide="ignore"):
        logits = np.log(CHANCES)[None]

    def draws(seed, device):
        model = model_of(body.format(seed), inputs, logits=logits)
        session = graft.Session(model.SerializeToString(), device=device)
        return [session.run(None, inputs)[0].ravel() for _ in range(2)]

    first, second = draws("", "cpu")
    # Both bounds are about six standard deviations.
    np.testing.assert_allclose([np.mean(first < limit) for limit in limits], shares, atol=0.015)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.03
    seeded = draws(", seed=3.0", "cpu")
    assert_same(seeded, draws(", seed=3.0", "ref")[:1] * 2)
    assert not np.array_equal(seeded[0], draws(", seed=4.0", "ref")[0])


def test_each_draw_is_new_even_in_a_loop():
    body = """y = RandomUniformLike(x) y1 = RandomUniformLike(x)
        y2 = Loop(n, ) <body = round (int64 i, bool go) => (bool again, float[4] r) {
            again = Identity(go) r = RandomUniformLike(x) }>"""
    inputs = {"x": normal(4)}
    draws = np.vstack(run(model_of(body, inputs, n=3), inputs))
    assert len(np.unique(draws, axis=0)) == 5


def test_dropout_in_training():
    x = normal(COUNT)
    model = model_of("y, y1 = Dropout(x, ratio, on)", {"x": x}, ratio=np.float32(0.2), on=True)
    y, kept = run(model, {"x": x}, "cpu")
    assert abs(kept.mean() - 0.8) < 0.012
    assert_same([y], [np.where(kept, x / np.float32(0.8), 0)])


def test_a_published_model_after_onnxruntimes_optimiser(minilm, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    tokens = integers(1000, 2000, 2, 9)
    inputs = {"input_ids": tokens, "attention_mask": tokens * 0 + 1, "token_type_ids": tokens * 0}
    expected = onnxruntime.InferenceSession(minilm, options).run(None, inputs)
    assert_close(graft.Session(tmp_path / "optimised.onnx").run(None, inputs)[0], expected[0])
