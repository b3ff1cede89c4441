"""Small models of the zoo's two families, and sessions on simnpu."""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

import graft
from helpers import normal, onnx_bytes

KINDS = ["generated", "library", "graph"]


def simnpu(model, kind=None, **options):
    """With only that kind of provider. `simnpu_x` stands for the option `simnpu.x`."""
    options = {"device": "simnpu", "fallback": "error", **options}
    options |= {f"simnpu_{other}": "off" for other in KINDS if kind not in (other, None)}
    return graft.Session(model, **{k.replace("simnpu_", "simnpu."): v for k, v in options.items()})


def weights(**shapes):
    return {
        name: normal(*shape, seed=seed) / np.float32(np.sqrt(np.prod(shape[1:])))
        for seed, (name, shape) in enumerate(shapes.items())
    }


RESNET = onnx_bytes(
    """resnet (float[batch, 3, 20, 20] x) => (float[batch, 10] y) {
        [stem] a = Conv<pads=[1, 1, 1, 1], strides=[2, 2]>(x, w_stem)
        b = BatchNormalization(a, gain, shift, shift, variance)
        c = Relu(b)
        trunk = MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1], strides=[2, 2]>(c)
        [narrow] d = Conv(trunk, w_narrow)
        e = Relu(d)
        [depthwise] f = Conv<pads=[1, 1, 1, 1], group=6>(e, w_depthwise)
        [widen] g = Conv(f, w_widen, shift)
        h = Add(g, trunk)
        i = Relu(h)
        j = GlobalAveragePool(i)
        k = Flatten(j)
        [head] y = Gemm<transB=1>(k, w_head)
    }""",
    variance=np.full(16, 0.5, np.float32),
    **weights(
        w_stem=(16, 3, 3, 3),
        w_narrow=(6, 16, 1, 1),
        w_depthwise=(6, 1, 3, 3),
        w_widen=(16, 6, 1, 1),
        w_head=(10, 16),
        gain=(16,),
        shift=(16,),
    ),
)

TRANSFORMER = onnx_bytes(
    """transformer (int64[batch, length] tokens, float[batch, 1, 1, length] mask)
            => (float[batch, length, 24] y) {
        x = Gather(table, tokens)
        n = LayerNormalization(x, gain, shift)
        packed = MatMul(n, w_qkv)
        parts = Reshape(packed, by_head)
        heads = Transpose<perm=[0, 2, 1, 3]>(parts)
        q, k, v = Split<axis=1, num_outputs=3>(heads)
        keys = Transpose<perm=[0, 1, 3, 2]>(k)
        raw = MatMul(q, keys)
        scaled = Mul(raw, scale)
        scores = Add(scaled, mask)
        shares = Softmax(scores)
        mixed = MatMul(shares, v)
        by_token = Transpose<perm=[0, 2, 1, 3]>(mixed)
        joined = Reshape(by_token, flat)
        trunk = Add(joined, x)
        up = MatMul(trunk, w_up)
        bent = Gelu(up)
        y = MatMul(bent, w_down)
    }""",
    by_head=np.array([0, 0, 6, 12]),
    flat=np.array([0, 0, 24]),
    scale=np.array(0.25, np.float32),
    **weights(
        table=(50, 24), gain=(24,), shift=(24,), w_qkv=(24, 72), w_up=(24, 40), w_down=(40, 24)
    ),
)


def images(batch):
    return {"x": normal(batch, 3, 20, 20, seed=batch)}


def sentences(batch):
    length = 3 + 2 * batch
    mask = np.zeros((batch, 1, 1, length), np.float32)
    mask[0, ..., -2:] = -1e4
    return {"tokens": np.random.default_rng(batch).integers(50, size=(batch, length)), "mask": mask}


def halved(array):
    if array.dtype != np.float32:
        return array
    return np.where(np.isinf(array), array, np.clip(array, -65504, 65504)).astype(np.float16)


def halved_inputs(inputs):
    return {name: halved(x) for name, x in inputs.items()}


def halved_model(model):
    model = onnx.load_from_string(model)
    graph = model.graph
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in [*graph.initializer, *(a.t for a in attributes if a.HasField("t"))]:
        tensor.CopyFrom(numpy_helper.from_array(halved(numpy_helper.to_array(tensor)), tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
            attribute.i = TensorProto.FLOAT16
    for port in [*graph.input, *graph.output, *graph.value_info]:
        if port.type.tensor_type.elem_type == TensorProto.FLOAT:
            port.type.tensor_type.elem_type = TensorProto.FLOAT16
    return model.SerializeToString()


def assert_near(actual, expected, share):
    """Within that share of the largest expected value."""
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        largest = float(np.abs(theirs).max())
        np.testing.assert_allclose(ours.astype(np.float32), theirs, rtol=0, atol=share * largest)
