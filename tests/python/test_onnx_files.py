"""The file format: tensor encodings, external data, and models that are malformed."""

import contextlib
import os
import random
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import graft
from helpers import CLASSIFIER, ONNX_TYPES, normal
from onnx_models import floats, model_of, run

X = {"x": floats(1, 2, 3)}


def refusal(model):
    if isinstance(model, onnx.ModelProto):
        model = model.SerializeToString()
    with pytest.raises(graft.Error) as caught:
        graft.Session(model, device="ref")
    return str(caught.value)


def holding(tensor):
    """A model whose output is the initializer `w`."""
    model = model_of("y = Identity(w)", {})
    model.graph.initializer.append(tensor)
    model.graph.output[0].type.tensor_type.elem_type = tensor.data_type
    return model


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number, message):
    return varint(number * 8 + 2) + varint(len(message)) + message


def with_graph_fields(model, fields):
    """Adds to the graph what the onnx package would not write."""
    graph = model.graph.SerializeToString() + fields
    model.ClearField("graph")
    return model.SerializeToString() + field(7, graph)


@pytest.mark.parametrize("count", [0, 6, 6000])
@pytest.mark.parametrize("raw", [False, True], ids=["typed", "raw"])
@pytest.mark.parametrize("dtype", [*ONNX_TYPES, ml_dtypes.bfloat16])
def test_tensor_encodings(dtype, raw, count):
    w = (np.arange(count) % 251 - 2).astype(dtype).reshape(2, -1 if count else 0)
    element = helper.np_dtype_to_tensor_dtype(w.dtype)
    tensor = helper.make_tensor("w", element, w.shape, w.tobytes() if raw else w, raw)
    np.testing.assert_array_equal(run(holding(tensor), {})[0], w, strict=True)


@pytest.mark.parametrize(
    ("w", "encode"),
    [
        (floats(1.5, -2, 3), lambda x: varint(4 * 8 + 5) + x.tobytes()),
        (np.array([1.5, -2, 3]), lambda x: varint(10 * 8 + 1) + x.tobytes()),
        (np.array([1, -2, 3], np.int32), lambda x: varint(5 * 8) + varint(int(x))),
        (np.array([1, -2, 2**62]), lambda x: varint(7 * 8) + varint(int(x))),
    ],
    ids=["float", "double", "int32", "int64"],
)
def test_fields_that_are_not_packed(w, encode):
    head = TensorProto(name="w", dims=w.shape, data_type=helper.np_dtype_to_tensor_dtype(w.dtype))
    model = holding(head)
    model.graph.ClearField("initializer")
    tensor = head.SerializeToString() + b"".join(map(encode, w))
    (y,) = graft.Session(with_graph_fields(model, field(5, tensor)), device="ref").run(None, {})
    np.testing.assert_array_equal(y, w, strict=True)


def test_an_initializer_listed_as_an_input_is_a_constant():
    model = model_of("y = Add(x, w)", {**X, "w": X["x"]}, w=floats(10, 20, 30))
    session = graft.Session(model.SerializeToString(), device="ref")
    assert [port.name for port in session.get_inputs()] == ["x"]
    np.testing.assert_array_equal(session.run(None, X), [[11, 22, 33]])


def test_nodes_are_sorted_and_dead_ones_dropped():
    model = model_of("y = Add(b, a) unread = Frobnicate(y) b = Neg(a) a = Mul(x, x)", X)
    np.testing.assert_array_equal(run(model, X), [[0, 0, 0]])


def test_a_long_chain_in_reverse_order():
    model = model_of("y = Neg(v0)", {"v100000": X["x"]})
    model.graph.node.extend(
        helper.make_node("Identity", [f"v{i + 1}"], [f"v{i}"]) for i in range(100000)
    )
    np.testing.assert_array_equal(run(model, {"v100000": X["x"]}), [-X["x"]])


def test_loading_leaves_the_weights_on_disk(tmp_path):
    onnx.save(holding(numpy_helper.from_array(normal(4 << 20), "w")), tmp_path / "large.onnx")
    session = graft.Session(tmp_path / "large.onnx", device="ref")
    maps = Path("/proc/self/smaps").read_text()
    assert re.findall(r"(?s)/large\.onnx\n.*?Rss: +(\d+) kB", maps) == ["0"]
    del session


def test_all_unsupported_ops_are_listed_at_once():
    said = refusal(
        model_of(
            """a = Frobnicate(x) b = Frobnicate(a) c = com.example.Relu(b)
               y = If(c) <then_branch = t () => (float r) { r = Twiddle(x) }>""",
            X,
        )
    )
    assert "Frobnicate: node 'a' and 1 more" in said
    assert "com.example.Relu: node 'c'" in said
    assert "Twiddle: node 'r'" in said


def nested(depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return with_graph_fields(model_of("y = Neg(x)", X), graph)


def dangling_output():
    model = model_of("y = Neg(x)", X)
    model.graph.node[0].output[0] = "z"
    return model


def sequence_input():
    model = model_of("y = Identity(x)", {})
    model.graph.input.append(helper.make_tensor_sequence_value_info("x", TensorProto.FLOAT, None))
    return model


def weight(**fields):
    return holding(TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, **fields}))


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 90387606\n"

MALFORMED = {
    "is empty": b"",
    "not an ONNX model": b'{"architectures": ["BertModel"]}',
    "zip archive.*torch.onnx.export": b"PK\x03\x04" + bytes(20),
    "Git LFS pointer.*git lfs pull": LFS_POINTER,
    "damaged": b"\x08\x09\x38\x01",
    "nested too deeply: the limit is 32": nested(5000),
    "Neg 'y'.*'z' is not defined": model_of("y = Neg(z)", X),
    "output 'y' is not defined": dangling_output(),
    "Add 'a'.*cycle": model_of("a = Add(x, b) b = Neg(a) y = Neg(b)", X),
    "'y' is defined twice": model_of("y = Neg(x) y = Abs(x)", X),
    "no outputs": model_of("a = Neg(x)", X),
    "input 'x'.*complex64": model_of("y = Identity(x)", {"x": np.zeros(1, np.complex64)}),
    "input 'x'.*sequence": sequence_input(),
    "initializer 'w'.*11 bytes.*takes 12": weight(dims=[3], raw_data=bytes(11)),
    "8 bytes.*takes 4": weight(dims=[], float_data=[1, 2]),
    "0 bytes.*takes 4398046511104": weight(dims=[2**40]),
    "8 bytes.*takes 24": weight(dims=[3], data_type=TensorProto.INT64, int64_data=[1]),
    "negative size": weight(dims=[-1]),
    "too large": weight(dims=[2**40, 2**40]),
    "int4 is not supported": weight(dims=[2], data_type=TensorProto.INT4, raw_data=b"\0"),
    "number 99 is not supported": weight(data_type=99),
}


@pytest.mark.parametrize("said", MALFORMED)
def test_a_malformed_model_is_refused(said):
    assert re.search(said, refusal(MALFORMED[said]), re.S)


def test_an_output_of_another_type_than_declared():
    model = model_of("y = Neg(x)", X)
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.INT64
    with pytest.raises(graft.Error, match="'y' is declared as i64, but Neg 'y' gives f32"):
        run(model, X)


def test_an_image_of_an_absurd_size():
    model = model_of("y = Neg(x)", {"x": normal(1, 3, 2, 2)})
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_value = 2**62
    with pytest.raises(graft.Error, match="too large for an image"):
        graft.Session(model.SerializeToString(), device="ref", preprocess="format=nv12")


def test_every_truncation_is_called_one():
    assert [
        n for n in range(1, len(CLASSIFIER)) if "truncated" not in refusal(CLASSIFIER[:n])
    ] == []


def test_damage_gives_an_error_or_a_result():
    inputs = {"x": normal(1, 2, 4, 4)}
    whole = model_of(
        """c = Conv<pads=[1, 1, 1, 1]>(x, w) p = MaxPool<kernel_shape=[2, 2]>(c)
           t = Transpose<perm=[0, 2, 3, 1]>(p) s = Shape<start=2>(t) f = Flatten<axis=3>(t)
           a, b = Split<axis=1, num_outputs=2>(f) y = Gemm<transB=1>(a, b) y1 = Expand(t, s)""",
        inputs,
        w=normal(2, 2, 1, 1),
    ).SerializeToString()
    chance = random.Random(0)
    for _ in range(1500):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        with contextlib.suppress(graft.Error):
            graft.Session(bytes(damaged), device="ref").run(None, inputs)


W = normal(5000)


def external(folder, **entries):
    """Saves a model in `folder` whose output, like `W`, is external data."""
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=W.shape)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(holding(tensor).SerializeToString())
    return folder / "model.onnx"


def assert_gives_w(path):
    np.testing.assert_array_equal(graft.Session(path, device="ref").run(None, {}), [W])


@pytest.mark.parametrize("padding", [0, 5 << 20], ids=["read", "mapped"])
@pytest.mark.parametrize("entries", [{}, {"offset": 3}, {"offset": 4096, "length": W.nbytes}])
def test_external_data(tmp_path, monkeypatch, entries, padding):
    external(tmp_path, location="data/w.bin", **entries)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w.bin").write_bytes(
        bytes(entries.get("offset", 0)) + W.tobytes() + bytes(padding)
    )
    monkeypatch.chdir(tmp_path)
    assert_gives_w("model.onnx")


def test_external_data_in_the_hugging_face_cache(tmp_path):
    external(tmp_path / "blobs", location="model.onnx_data").rename(tmp_path / "blobs/1a")
    (tmp_path / "blobs/2b").write_bytes(W.tobytes())
    snapshot = tmp_path / "snapshots/main/onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/1a")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/2b")
    assert_gives_w(snapshot / "model.onnx")


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        ({}, "is no path"),
        ({"location": "absent.bin"}, "absent.bin.*No such file"),
        ({"location": "{outside}"}, "absolute"),
        ({"location": "../outside.bin"}, "outside the model's folder"),
        ({"location": "a/../../outside.bin"}, "outside the model's folder"),
        ({"location": "link.bin"}, "link to a file outside"),
        ({"location": "pipe"}, "not a file"),
        ({"location": "pointer.bin"}, "Git LFS"),
        ({"location": "w.bin", "offset": 1}, "truncated"),
        ({"location": "w.bin", "offset": 2**64 - 1}, "truncated"),
        ({"location": "w.bin", "offset": -1}, "offset.*not a number of bytes"),
        ({"location": "w.bin", "length": 8}, "8 bytes.*takes 20000"),
    ],
)
def test_bad_external_data(tmp_path, entries, said):
    outside, folder = tmp_path / "outside.bin", tmp_path / "model"
    path = external(folder, **{k: str(v).format(outside=outside) for k, v in entries.items()})
    outside.write_bytes(W.tobytes())
    (folder / "w.bin").write_bytes(W.tobytes())
    (folder / "pointer.bin").write_bytes(LFS_POINTER)
    (folder / "link.bin").symlink_to(outside)
    os.mkfifo(folder / "pipe")
    assert re.search(f"model.onnx, initializer 'w'.*{said}", refusal(path), re.S)


def test_a_model_given_as_bytes_has_no_external_data(tmp_path):
    assert "given as bytes" in refusal(external(tmp_path, location="w.bin").read_bytes())


def test_overwritten_external_data_is_noticed(tmp_path):
    path = external(tmp_path, location="w.bin")
    (tmp_path / "w.bin").write_bytes(bytes(5 << 20))
    session = graft.Session(path, device="ref")
    (tmp_path / "w.bin").write_bytes(b"shorter")
    with pytest.raises(graft.Error, match=r"w\.bin' was overwritten"):
        session.run(None, {})
