"""The least that any engine must do for a model: its arithmetic, and reading its weights."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from engines import Arrays

RECURRENT = ("RNN", "GRU", "LSTM")
PRODUCTS = ("MatMul", "Gemm", "Conv", "ConvTranspose", *RECURRENT)


@dataclass(frozen=True)
class Work:
    flops: int
    """Two for each multiply-add of matmuls, recurrent layers and direct convolutions."""
    weight_bytes: int
    """Without embedding tables, of which a run reads only a few rows."""


def count_work(path: Path, inputs: Arrays) -> Work:
    model = onnx.load(path)
    graph = model.graph
    read_whole = {
        name for node in graph.node for name in node.input[1 if node.op_type == "Gather" else 0 :]
    }
    weight_bytes = sum(size_of(w) for w in graph.initializer if w.name in read_whole)
    products = [node for node in graph.node if node.op_type in PRODUCTS]
    names = {name for node in products for name in (*node.input[:3], *node.output[:1]) if name}
    shapes = shapes_of(model, inputs, names)
    return Work(2 * sum(multiply_adds(node, shapes) for node in products), weight_bytes)


def size_of(weight: onnx.TensorProto) -> int:
    return math.prod(weight.dims) * onnx.helper.tensor_dtype_to_np_dtype(weight.data_type).itemsize


def multiply_adds(node: onnx.NodeProto, shapes: dict[str, list[int]]) -> int:
    first, second = (shapes[name] for name in node.input[:2])
    if node.op_type in RECURRENT:  # Every step of every row meets both matrices whole.
        return math.prod(first[:2]) * (math.prod(second) + math.prod(shapes[node.input[2]]))
    if node.op_type == "ConvTranspose":
        return math.prod(first) * math.prod(second[1:])
    transposed = any(a.name == "transB" and a.i for a in node.attribute)
    terms = math.prod(second[1:]) if node.op_type == "Conv" or transposed else second[-2:][0]
    return math.prod(shapes[node.output[0]]) * terms


def shapes_of(model: onnx.ModelProto, inputs: Arrays, names: set[str]) -> dict[str, list[int]]:
    """Rewrites the model to output these shapes, and runs it: ONNX's inference leaves gaps."""
    graph, feed = model.graph, dict(inputs)
    # No shape depends on a large weight, so zeros stand in, and the model becomes quick to load.
    declared = {port.name for port in graph.input}
    for weight in [w for w in graph.initializer if size_of(w) > 1 << 20]:
        feed[weight.name] = np.zeros(
            weight.dims, onnx.helper.tensor_dtype_to_np_dtype(weight.data_type)
        )
        if weight.name not in declared:
            graph.input.append(
                onnx.helper.make_tensor_value_info(weight.name, weight.data_type, None)
            )
        graph.initializer.remove(weight)
    probes = {name: f"shape of {name}" for name in names}
    for name, probe in probes.items():
        graph.node.append(onnx.helper.make_node("Shape", [name], [probe]))
        graph.output.append(onnx.helper.make_tensor_value_info(probe, onnx.TensorProto.INT64, None))

    settings = ort.SessionOptions()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.log_severity_level = 3
    session = ort.InferenceSession(model.SerializeToString(), settings)
    shapes = session.run(list(probes.values()), feed)
    return {name: shape.tolist() for name, shape in zip(probes, shapes, strict=False)}
