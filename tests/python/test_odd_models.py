"""The command on models that are broken, oddly named or very large."""

import resource

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import graft
from helpers import CLASSIFIER, assert_close, normal
from onnx_models import model_of
from test_onnx_files import LFS_POINTER, external, nested, weight

X = {"x": normal(3)}


def with_external_data(**entries):
    return lambda folder: external(folder, **entries).read_bytes()


BROKEN = {
    "empty": (b"", "is empty"),
    "truncated": (CLASSIFIER[:700], "truncated"),
    "Git LFS pointer": (LFS_POINTER, "git lfs pull"),
    "cycle": (model_of("a = Add(x, y) y = Neg(a)", X), "cycle"),
    "missing data": (with_external_data(location="absent.bin"), "absent.bin"),
    "short data": (with_external_data(location="short.bin"), "truncated"),
    "data outside": (with_external_data(location="../w.bin"), "outside the model's folder"),
    "overflowing weight": (weight(dims=[2**40, 2**40]), "too large"),
    "overflowing result": (model_of("y = Expand(x, s)", X, s=[2**40, 2**40, 3]), "too large"),
    "overflowing sum": (model_of("y = Pad(x, p)", X, p=[2**62, 2**62]), "overflows"),
    "huge result": (model_of("y = Expand(x, s)", X, s=[2**36, 3]), "memory"),
    "huge size from data": (
        model_of(
            "a = Abs(x) b = Mul(a, k) m = ReduceMax(b) n = Cast<to=7>(m) y = ConstantOfShape(n)",
            X,
            k=np.float32(1e13),
        ),
        "memory",
    ),
    "deep nesting": (nested(5000), "the limit is 32"),
    "index out of range": (
        model_of("m = Mul(x, k) i = Cast<to=7>(m) y = Gather(x, i)", X, k=np.float32(1e6)),
        "Gather 'y'",
    ),
    "unsupported ops": (model_of("a = Twiddle(x) y = Frob(a)", X), "Frob: node 'y'\n    Twiddle"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_model_is_refused_cheaply_and_harms_no_output(cli, tmp_path, case):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    model, cause = BROKEN[case]
    model = model(tmp_path) if callable(model) else model
    model = model if isinstance(model, bytes) else model.SerializeToString()
    (tmp_path / "model.onnx").write_bytes(model)
    (tmp_path / "short.bin").write_bytes(bytes(100))
    (tmp_path / "out.npz").write_text("old")
    status = 1 if cause == "memory" else 2
    said = cli("run", "model.onnx", "-o", "out.npz", status=status, preexec_fn=limit).stderr
    assert "model.onnx" in said and cause in said, said
    assert (tmp_path / "out.npz").read_text() == "old"


NAMES = ["a b", "'\"", "*/ #error", "%s%n{}$x", "größe/名前", "a=b", "line\nbreak", "\\", "%0"]


@pytest.mark.parametrize("name", NAMES)
def test_any_name_works(cli, tmp_path, name):
    x, hidden, y, w = name, f"{name} hidden", f"y {name}", f"{name}w"
    inputs = {x: normal(2, 3)}
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", [x, w], [hidden], name),
            helper.make_node("Tanh", [hidden], [y], name),
        ],
        name,
        [helper.make_tensor_value_info(x, TensorProto.FLOAT, [name, 3])],
        [helper.make_tensor_value_info(y, TensorProto.FLOAT, [name, 4])],
        [onnx.numpy_helper.from_array(normal(3, 4), w)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", **inputs)
    np.save(tmp_path / "x.npy", inputs[x])
    expected = np.tanh(inputs[x] @ normal(3, 4))

    for given in ["in.npz", f"{x}=x.npy"]:
        cli("run", "model.onnx", "-i", given, "-o", "out.npz", "--set", "fallback=error")
        assert_close(np.load(tmp_path / "out.npz")[y], expected)
    session = graft.Session(tmp_path / "model.onnx")
    assert_close(session.run([y], inputs)[0], expected)
    assert name in session.explain()["steps"][0]["origins"]


@pytest.mark.slow
def test_a_model_of_over_four_gigabytes(tmp_path):
    """A table of over 2^31 bytes, and a matrix as large that starts beyond them."""
    rows, width = 2**19 + 1, 1024
    picks = np.array([0, 12345, rows - 1])
    data = np.memmap(tmp_path / "weights", np.float32, "w+", shape=(2, rows, width))
    data[:, picks] = normal(2, len(picks), width)
    data.flush()
    model = model_of("e = Gather(table, i) y = Gemm<transB=1>(e, matrix)", {"i": picks})
    for i, name in enumerate(["table", "matrix"]):
        tensor = model.graph.initializer.add(name=name, data_type=TensorProto.FLOAT)
        tensor.dims[:], tensor.data_location = (rows, width), TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights")
        tensor.external_data.add(key="offset", value=str(i * data[0].nbytes))
    onnx.save(model, tmp_path / "model.onnx")

    (y,) = graft.Session(tmp_path / "model.onnx").run(None, {"i": picks})
    expected = np.zeros((len(picks), rows), np.float32)
    expected[:, picks] = data[0, picks] @ data[1, picks].T
    assert_close(y, expected)


@pytest.mark.slow
def test_a_large_export_never_overwrites_the_weights_of_the_last(tmp_path):
    rows, width = 2**19, 1024
    picks = np.array([0, rows - 1])
    data = np.memmap(tmp_path / "weights", np.float32, "w+", shape=(rows, width))
    model = model_of("e = Gather(table, i) y = MatMul(e, w)", {"i": picks}, w=normal(width, 2))
    table = model.graph.initializer.add(name="table", data_type=TensorProto.FLOAT)
    table.dims[:], table.data_location = (rows, width), TensorProto.EXTERNAL
    table.external_data.add(key="location", value="weights")
    onnx.save(model, tmp_path / "model.onnx")
    names = set()
    for seed in range(2):
        data[picks] = normal(2, width, seed=seed)
        data.flush()
        graft.Trainer(tmp_path / "model.onnx", loss="mse", train=["w"]).export(tmp_path / "a.onnx")
        (beside,) = tmp_path.glob("a.onnx.*")
        names.add(beside)
        (y,) = graft.Session(tmp_path / "a.onnx").run(None, {"i": picks})
        assert_close(y, data[picks] @ normal(width, 2))
    assert len(names) == 2
