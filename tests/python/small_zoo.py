"""Small models with the ops of the benchmark's, as PyTorch exports them.

Each function gives the model's bytes and some inputs.
"""

import numpy as np
import onnxruntime

from helpers import assert_close, normal, onnx_bytes

WIDTH, HEADS, VOCABULARY = 24, 3, 50
HEAD = WIDTH // HEADS


def weights(**shapes):
    return {name: 0.3 * normal(*shape, seed=i) for i, (name, shape) in enumerate(shapes.items())}


def integers(**lists):
    return {name: np.array(numbers, np.int64) for name, numbers in lists.items()}


def floats(**numbers):
    return {name: np.array(number, np.float32) for name, number in numbers.items()}


def tokens(batch, length):
    """Each row has more padding than the one before."""
    return {
        "ids": np.random.default_rng(length).integers(VOCABULARY, size=(batch, length)),
        "mask": (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int64),
    }


def cnn():
    """ResNet's stem, and a block of MobileNet."""
    model = onnx_bytes(
        """cnn (float[1, 3, 20, 20] image) => (float[1, 10] logits) {
            stem = Conv<strides = [2, 2], pads = [3, 3, 3, 3]>(image, w0, b0)
            active = Relu(stem)
            pooled = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(active)
            each = Conv<group = 8, pads = [1, 1, 1, 1]>(pooled, w1, b1)
            clipped = Clip(each, zero, six)
            mixed = Conv(clipped, w2)
            sum = Add(mixed, pooled)
            means = GlobalAveragePool(sum)
            features = Flatten(means)
            logits = Gemm<transB = 1>(features, w3, b3)
        }""",
        **weights(
            w0=(8, 3, 7, 7),
            b0=(8,),
            w1=(8, 1, 3, 3),
            b1=(8,),
            w2=(8, 8, 1, 1),
            w3=(10, 8),
            b3=(10,),
        ),
        **floats(zero=0, six=6),
    )
    return model, {"image": normal(1, 3, 20, 20)}


def heads(name, x):
    return f"""{name}0 = MatMul({x}, w{name})
               {name}1 = Reshape({name}0, split)
               {name} = Transpose<perm = [0, 2, 1, 3]>({name}1)"""


def attend(q, k, v):
    """Gives `attended`, where `keep` is true."""
    return f"""turned = Transpose<perm = [0, 1, 3, 2]>({k})
               scaled = Mul({q}, scale)
               scores = MatMul(scaled, turned)
               bias = Where(keep, zero, never)
               masked = Add(scores, bias)
               shares = Softmax<axis = -1>(masked)
               lost = IsNaN(shares)
               safe = Where(lost, zero, shares)
               mixed = MatMul(safe, {v})
               rows = Transpose<perm = [0, 2, 1, 3]>(mixed)
               attended = Reshape(rows, join)"""


TRANSFORMER = {
    **weights(
        table=(VOCABULARY, WIDTH),
        places=(64, WIDTH),
        gain=(WIDTH,),
        shift=(WIDTH,),
        **dict.fromkeys(["wq", "wk", "wv", "up", "gate"], (WIDTH, WIDTH)),
    ),
    **integers(split=[0, 0, HEADS, HEAD], join=[0, 0, WIDTH], first=0, second=1, middle=[1, 2]),
    **floats(zero=0, one=1, two=2, never=-np.inf, scale=HEAD**-0.5),
}


def encoder(batch=2, length=7):
    """A layer of BERT, whose batch and length vary."""
    model = onnx_bytes(
        f"""encoder (int64[batch, seq] ids, int64[batch, seq] mask)
                => (float[batch, seq, {WIDTH}] hidden) {{
            sizes = Shape(ids)
            count = Gather(sizes, second)
            positions = Range(first, count, second)
            words = Gather(table, ids)
            where = Gather(places, positions)
            sum = Add(words, where)
            x = LayerNormalization(sum, gain, shift)
            real = Cast<to = 9>(mask)
            keys = Unsqueeze(real, middle)
            asks = GreaterOrEqual(positions, first)
            queries = Unsqueeze(asks, last)
            keep = And(keys, queries)
            {heads("q", "x")} {heads("k", "x")} {heads("v", "x")} {attend("q", "k", "v")}
            wide = MatMul(attended, up)
            active = Gelu(wide)
            residual = Add(active, x)
            hidden = LayerNormalization(residual, gain, shift)
        }}""",
        **TRANSFORMER,
        **integers(last=[-1]),
    )
    return model, tokens(batch, length)


def decoder():
    """A step of Llama with its cache of keys, and GPT-2's activation."""
    model = onnx_bytes(
        f"""decoder (int64[1, 2] ids, float[1, 1, 5, {HEAD}] past)
                => (float[1, 2, {WIDTH}] hidden, float[1, {HEADS}, 7, {HEAD}] present) {{
            words = Gather(table, ids)
            squares = Pow(words, two)
            power = ReduceMean(squares, last)
            lifted = Add(power, one)
            root = Sqrt(lifted)
            inverse = Div(one, root)
            normal = Mul(words, inverse)
            x = Mul(gain, normal)
            {heads("q", "x")} {heads("k", "x")}
            low = Slice(q, start, half, last)
            high = Slice(q, half, end, last)
            negated = Neg(high)
            rotated = Concat<axis = -1>(negated, low)
            shared = Expand(past, group)
            present = Concat<axis = 2>(shared, k)
            {attend("rotated", "present", "present")}
            opening = MatMul(attended, gate)
            open = Sigmoid(opening)
            opened = Mul(opening, open)
            wide = MatMul(attended, up)
            gated = Mul(opened, wide)
            cubes = Pow(gated, three)
            bend = Mul(cubes, small)
            bent = Add(gated, bend)
            inner = Mul(bent, slope)
            curve = Tanh(inner)
            share = Add(curve, one)
            halves = Div(gated, two)
            hidden = Mul(halves, share)
        }}""",
        **TRANSFORMER,
        **integers(last=[-1], start=[0], half=[HEAD // 2], end=[HEAD], group=[1, HEADS, 1, 1]),
        **floats(three=3, small=0.044715, slope=(2 / np.pi) ** 0.5),
        keep=np.tri(2, 7, 5, bool),
    )
    return model, {"ids": tokens(1, 2)["ids"], "past": normal(1, 1, 5, HEAD)}


SMALL_ZOO = [cnn, encoder, decoder]


def assert_matches_onnxruntime(session, model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    expected = onnxruntime.InferenceSession(model, options).run(None, inputs)
    for ours, theirs in zip(session.run(None, inputs), expected, strict=True):
        assert_close(ours, theirs)
