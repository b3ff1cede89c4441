"""Quantising a model with ONNX Runtime's quantiser, in the forms that it runs fastest."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
from onnxruntime import quantization

from engines import onnxruntime_opener, read_inputs


def quantise(model: Path, static: bool) -> None:
    """Replaces NAME.onnx, and keeps the outputs that it gave before as NAME.exact.npz."""
    inputs = read_inputs(model)
    exact = onnxruntime_opener()(model, {"threads": "1"}).run(None, inputs)
    np.savez(model.with_suffix(".exact.npz"), *exact)
    # This folds the Identity nodes behind which the exporter hides some weights.
    quantization.quant_pre_process(model, model, skip_symbolic_shape=True)
    # Weights of 7 bits: with 8, ONNX Runtime's sums saturate on an x86 without VNNI.
    weights = {"weight_type": quantization.QuantType.QInt8, "reduce_range": True}
    if static:
        samples = iter([inputs])
        quantization.quantize_static(
            model,
            model,
            SimpleNamespace(get_next=lambda: next(samples, None)),
            quant_format=quantization.QuantFormat.QDQ,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            **weights,
        )
    else:
        quantization.quantize_dynamic(model, model, per_channel=True, **weights)
