"""Whole models on simnpu: what runs there, what falls back, and that both are right."""

import numpy as np
import onnx
import onnxruntime
import pytest

import graft
from cases import ZOO
from engines import read_inputs
from helpers import EXPORTED, normal
from onnx_models import assert_same, floats, model_of, run_onnxruntime
from simnpu_models import (
    KINDS,
    RESNET,
    TRANSFORMER,
    assert_near,
    halved_inputs,
    halved_model,
    images,
    sentences,
    simnpu,
    weights,
)
from test_onnx_flow import CASES as FLOWS
from test_onnx_flow import model_from
from test_onnx_known_faults import FAULTS

MODELS = {"resnet": (RESNET, images), "transformer": (TRANSFORMER, sentences)}


def expected(model, inputs):
    return onnxruntime.InferenceSession(model).run(None, inputs)


def check_fp32_convolutions(model, inputs):
    session = simnpu(model, fallback="allow")
    assert_near(session.run(None, inputs), expected(model, inputs), 1e-4)
    reasons = {fallback["node"]: fallback["reason"] for fallback in session.explain()["fallbacks"]}
    names = [
        node.name for node in onnx.load_from_string(model).graph.node if node.op_type == "Conv"
    ]
    assert len(names) >= 4
    for name in names:
        assert "the matrix unit takes fp16 and int8, not fp32" in reasons[name]
    with pytest.raises(graft.Error, match=f"Conv '{names[0]}'.*not fp32(.|\n)*fallback=warn"):
        simnpu(model).run(None, inputs)


def test_fp32_convolutions_fall_back_and_say_why():
    check_fp32_convolutions(RESNET, images(2))


@pytest.mark.slow
def test_fp32_convolutions_of_resnet50_fall_back_and_say_why():
    path = EXPORTED / "resnet50.onnx"
    check_fp32_convolutions(onnx.load(path).SerializeToString(), read_inputs(path))


def check_halves(model, feeds, kind, share):
    session = simnpu(halved_model(model), kind)
    for inputs in feeds:
        actual = session.run(None, halved_inputs(inputs))
        assert_near(actual, expected(model, inputs), share)
        report = session.explain()
        assert {(step["device"], step["provider"]) for step in report["steps"]} == {
            ("simnpu", kind)
        }
        assert report["fallbacks"] == []
    return report


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", MODELS)
def test_fp16_models_run_wholly_on_each_kind(name, kind):
    model, inputs = MODELS[name]
    # A few roundings, each of 2^-11.
    steps = check_halves(model, [inputs(2), inputs(3)], kind, 4e-3)["steps"]
    assert (len(steps) == 1) == (kind == "graph")
    assert any("attention" in step["ops"] for step in steps) == (name == "transformer")
    if name == "resnet":
        # A library gives its sums unrounded to the addition in f32.
        conv = "conv" if kind == "generated" else "widening_conv"
        assert any({conv, "add"} <= set(step["ops"]) for step in steps)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ZOO)
def test_the_zoo_runs_in_fp16_on_each_kind(name, kind):
    path = EXPORTED / f"{name}.onnx"
    model, inputs = onnx.load(path).SerializeToString(), read_inputs(path)
    # Random weights magnify each rounding. Of a product, the host rounds only the weights, and the
    # matrix unit the other operand and the result as well.
    on_host = graft.Session(halved_model(model)).run(None, halved_inputs(inputs))
    pairs = zip(on_host, expected(model, inputs), strict=True)
    share = max(np.abs(ours - right).max() / np.abs(right).max() for ours, right in pairs)
    assert share < 2e-2
    check_halves(model, [inputs], kind, 3 * share)


@pytest.mark.parametrize("kind", KINDS)
def test_fp32_work_around_pinned_products_is_right(kind):
    session = simnpu(TRANSFORMER, kind, host_ops=["MatMul"])
    for inputs in map(sentences, (2, 3)):
        assert_near(session.run(None, inputs), expected(TRANSFORMER, inputs), 1e-4)
    assert {step["device"] for step in session.explain()["steps"]} == {"simnpu", "cpu"}


def test_a_product_that_the_model_widened_is_not_narrowed():
    x = np.full((2, 2), 300, np.float16)
    model = model_of("wide = Cast<to=1>(x) y = MatMul(wide, wide)", {"x": x}).SerializeToString()
    session = simnpu(model, "library", fallback="allow")
    assert session.run(None, {"x": x})[0].tolist() == [[180000] * 2] * 2


@pytest.mark.parametrize("device", ["cpu", "ref"])
def test_the_host_keeps_products_of_halves_wide(device):
    x = np.full((2, 2), 300, np.float16)
    model = model_of("p = MatMul(x, x) y = Div(p, x)", {"x": x}).SerializeToString()
    assert graft.Session(model, device=device).run(None, {"x": x})[0].tolist() == [[600] * 2] * 2


def test_attention_that_falls_apart_keeps_its_halves():
    """The generator has no kernel for heads whose size varies."""
    x = {name: np.linspace(-1, 1, 30, dtype=np.float16).reshape(2, 3, 5) for name in "qkv"}
    body = "t = Transpose<perm=[0, 2, 1]>(k) s = MatMul(q, t) w = Softmax(s) y = MatMul(w, v)"
    model = model_of(body, x, symbolic=True).SerializeToString()
    right = graft.Session(model, device="ref").run(None, x)
    assert_near(simnpu(model, "generated").run(None, x), right, 2e-3)


ATTENTION_OPS = {
    "standard": "y = Attention<q_num_heads=2, kv_num_heads=2, is_causal=1>(x, x, x)",
    "capped": "y = Attention<q_num_heads=2, kv_num_heads=2, softcap=2.0>(x, x, x)",
    "projecting": "y = com.microsoft.Attention<num_heads=2>(x, w, b)",
    "multi-head": "y = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x, b)",
    "grouped": """y, keys, values = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2>
                      (x, x, x, , , last, length)""",
}


@pytest.mark.parametrize("op", ATTENTION_OPS)
def test_attention_ops_keep_their_halves(op):
    inputs = {"x": normal(1, 5, 16)}
    given = {"last": np.int32([4]), "length": np.int32(5), **weights(w=(16, 48), b=(48,))}
    model = model_of(ATTENTION_OPS[op], inputs, opset=23, **given)
    model.opset_import.add(domain="com.microsoft", version=1)
    model = model.SerializeToString()
    actual = simnpu(halved_model(model), "library").run(None, halved_inputs(inputs))
    assert_near(actual, graft.Session(model, device="ref").run(None, inputs), 4e-3)


@pytest.mark.parametrize("kind", [*KINDS, None])
def test_quantised_products_are_exact(kind):
    random = np.random.default_rng(0)
    inputs = {"x": random.integers(256, size=(2, 4 if kind else 3, 6, 6), dtype=np.uint8)}
    model = model_of(
        "y = ConvInteger<pads=[1, 1, 1, 1]>(x, filters, zero) y1 = MatMulInteger(x, columns, zero)",
        inputs,
        filters=random.integers(256, size=(5, inputs["x"].shape[1], 3, 3), dtype=np.uint8),
        columns=random.integers(256, size=(6, 7), dtype=np.uint8),
        zero=np.uint8(100),
    ).SerializeToString()
    assert_near(simnpu(model, kind).run(None, inputs), expected(model, inputs), 0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", FAULTS)
def test_known_faults(fault, kind):
    body, inputs, constants, right = FAULTS[fault]
    model = model_of(body, inputs, symbolic=True, **constants).SerializeToString()
    actual = simnpu(model, kind, host_ops=[op for op in ("Conv", "MatMul") if op in body]).run(
        None, inputs
    )
    for ours, theirs in zip(actual, right, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("kind", ["library", "graph"])
@pytest.mark.parametrize("case", FLOWS)
def test_control_flow_and_sizes_from_data(case, kind):
    body, runs = FLOWS[case]
    model = model_from(body, runs[0])
    session = simnpu(model.SerializeToString(), kind, fallback="allow", simnpu_speeds="off")
    for inputs in runs:
        assert_same(session.run(None, inputs), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("overflow", "limit"), [("ieee", np.inf), ("saturate", 65504)])
def test_overflow(overflow, limit, kind):
    inputs = {"x": floats(1e5, -1e5, 65519, np.inf, np.nan, 1.5)}
    model = model_of("y = Cast<to=10>(x)", inputs).SerializeToString()
    (y,) = simnpu(model, kind, simnpu_overflow=overflow).run(None, inputs)
    np.testing.assert_array_equal(y, [limit, -limit, 65504, np.inf, np.nan, 1.5])


@pytest.mark.parametrize("kind", KINDS)
def test_a_bad_index_is_reported_from_the_device(kind):
    session, inputs = simnpu(halved_model(TRANSFORMER), kind), halved_inputs(sentences(2))
    with pytest.raises(graft.Error, match=r"Gather(.|\n)*index 77 is out of range.* size 50"):
        session.run(None, inputs | {"tokens": np.full((2, 7), 77)})
    assert np.isfinite(session.run(None, inputs)[0]).all()
