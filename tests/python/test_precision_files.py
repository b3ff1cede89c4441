"""Ascend's mixlists and files of types, as people write and save them."""

import json
import re

import numpy as np
import pytest

import graft
from helpers import ROOT
from onnx_models import model_of
from test_precision import MIXED, W, X, assert_rounded_as, compute, product, reasons

PUBLISHED = ROOT.parent / "shared" / "data" / "ascend-config"
SAVINGS = {
    "plain": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "upper": lambda text: text.upper().encode(),
    "lower": lambda text: text.lower().encode(),
    "comments": lambda text: ("// notes\n" + text.replace("\n", "  // more\n")).encode(),
}
BIG, ONES = np.full((2, 2), 20000, np.float32), np.ones((2, 2), np.float32)


def overflows(body, **options):
    """In f16, each body's result is infinite."""
    weights = {"w": ONES, "b": np.full(2, 4e4, np.float32)}
    y, _ = compute(body, BIG, weights, **{"precision": "mixed_fp16", **options})
    return bool(np.isinf(y).all())


ADD, GEMM = "p = MatMul(x, w) y = Add(p, p)", "y = Gemm(x, w, b)"
SUM, WIDE_PRODUCT = "p = MatMul(x, w) y = ReduceSum(p)", "p = Add(x, x) y = MatMul(p, w)"

OTHERS = ["SquaredDifference", "FloorDiv", "SplitV", "Muls", "Pooling", "L2Normalize", "ReluGradV2"]


@pytest.fixture
def write(tmp_path):
    def save(content):
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
        (tmp_path / "rules").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "rules"

    return save


@pytest.mark.parametrize(
    ("body", "lists", "before", "after"),
    [
        (ADD, {"black-list": {"to-add": ["Add"]}}, True, False),
        (ADD, {"black-list": {"to-add": ["BiasAdd", "Sub"]}}, True, True),
        (GEMM, {"black-list": {"to-add": ["BiasAdd"]}}, True, False),
        (ADD, {"black-list": {"to-add": ["Adds"]}}, True, False),
        (ADD, {"black-list": {"to-add": OTHERS}}, True, True),
        (SUM, {"white-list": {"to-add": ["ReduceSumD"]}}, False, True),
        (SUM, {"black-list": {"to-remove": ["ReduceSumD"]}}, False, True),
        (SUM, {"white-list": {"to-remove": ["ReduceSumD"]}}, False, False),
        (WIDE_PRODUCT, {"white-list": {"to-remove": ["MatMulV2"]}}, True, False),
        (WIDE_PRODUCT, {"black-list": {"to-add": ["BatchMatMulV2"]}}, True, True),
        (WIDE_PRODUCT, {"white-list": None, "black-list": {"to-add": None}}, True, True),
    ],
)
def test_a_mixlist_takes_effect(write, body, lists, before, after):
    assert (overflows(body), overflows(body, modify_mixlist=write(lists))) == (before, after)


@pytest.mark.parametrize("saving", SAVINGS)
def test_files_as_they_are_saved(write, saving):
    lists = json.dumps({"black-list": {"to-add": ["Add"]}}, indent=1) + "\n"
    assert not overflows(ADD, modify_mixlist=write(SAVINGS[saving](lists)))
    types = "# notes\n\nOpType::MatMulV2:InputDtype:float16, float16,OutputDtype:float32 # more\n"
    y, _ = compute("y = MatMul(x, w)", customize_dtypes=write(SAVINGS[saving](types)))
    assert_rounded_as(y, product(*MIXED))


@pytest.mark.parametrize("device", ["cpu", "simnpu"])
@pytest.mark.parametrize("subject", ["OpType::MatMulV2:", "OpType::Gemm:", "onnx::Gemm#1::"])
def test_a_gemm_from_halves_into_fp32(write, subject, device):
    bias = np.linspace(1, 2, 7, dtype=np.float32)
    model = model_of("y = Gemm(x, w, b)", {"x": X}, w=W, b=bias)
    model.graph.node[0].name = "onnx::Gemm#1"
    rules = write(f"{subject}InputDtype:float16,float16,float32,OutputDtype:float32")
    session = graft.Session(
        model.SerializeToString(), device=device, customize_dtypes=rules, fallback="error"
    )
    assert_rounded_as(session.run(None, {"x": X})[0], product(*MIXED) + bias)
    assert "rules, line 1" in reasons(session.explain())


def test_types_are_ignored_under_origin(write, capfd):
    rules = write("OpType::MatMul:InputDtype:float16,float16,OutputDtype:float16")
    assert overflows(WIDE_PRODUCT, precision="keep", customize_dtypes=rules)
    assert not overflows(WIDE_PRODUCT, precision="origin", customize_dtypes=rules)
    assert "customize_dtypes is ignored" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("option", "content", "message"),
    [
        ("modify_mixlist", {"black-list": {"to-add": ["Add", "Sotfmax"]}}, "line 5.*'Softmax'"),
        ("modify_mixlist", {"black-list": {"to-add": ["MatMullV2"]}}, "line 4.*mean 'MatMul"),
        ("modify_mixlist", {"black-list": {"to-add": ["FlorDiv"]}}, "line 4.*mean 'FloorDiv'"),
        ("modify_mixlist", {"black-list": {"to-add": ["RleuGrad"]}}, "line 4.*no op type"),
        ("modify_mixlist", {"blak-list": {}}, "line 2.*'black-list'"),
        ("modify_mixlist", {"black-list": {"add": []}}, "line 3.*to-add"),
        ("modify_mixlist", {"black-list": {"to-add": "Add"}}, "line 3.*a list"),
        ("modify_mixlist", {"black-list": {"to-add": [3]}}, "line 4"),
        ("modify_mixlist", '{"black-list": {', "line 1"),
        (
            "modify_mixlist",
            {"black-list": {"to-add": ["Add"]}, "white-list": {"to-add": ["ADD"]}},
            "line 9.*contradicts.*line 4",
        ),
        ("customize_dtypes", "\nOpType::Conv2E:InputDtype:float16", "line 2.*mean 'Conv2D'"),
        ("customize_dtypes", "OpType::Add:InputDtype:flaot16", "line 1.*'float16'"),
        ("customize_dtypes", "OpType::Add:InputDtype:int8,OutputDtype:int32", "no floating type"),
        ("customize_dtypes", "OpType::Add:InputDtype:int32,OutputDtype:int32", "no floating type"),
        ("customize_dtypes", "OpType::Conv:InputDtype:int8,int8,OutputDtype:half", "line 1.*int8"),
        ("customize_dtypes", "OpType::Add", "line 1.*InputDtype"),
        ("customize_dtypes", "InputDtype:float16", "line 1.*names no node"),
    ],
)
def test_a_mistake_is_placed(write, option, content, message):
    with pytest.raises(graft.Error, match=f"(?s)rules.*{message}"):
        overflows(ADD, **{option: write(content)})


def test_a_mixlist_needs_a_mixed_mode(write):
    with pytest.raises(graft.Error, match=r"modify_mixlist.*precision is 'fp16'"):
        overflows(ADD, precision="fp16", modify_mixlist=write({}))


def test_an_unknown_node_is_warned_of(write, capfd):
    overflows("[total] y = Add(x, x)", customize_dtypes=write("\ntotl::InputDtype:float16"))
    assert "line 2: no node 'totl' was computed; did you mean 'total'?" in capfd.readouterr().err


@pytest.mark.skipif(not PUBLISHED.is_dir(), reason="Ascend's published files are not there")
@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize(
    ("name", "body", "words"),
    [
        ("mixlist/all_keys.json", SUM, "line (6|7).*deny list"),
        ("mixlist/black_and_white.json", ADD, "line (5|6).*deny list"),
        ("mixlist/black_and_white.json", GEMM, "line (15|16).*allow list"),
        ("mixlist/black_only.json", ADD, "line (8|9).*deny list"),
        ("mixlist/invalid_comments.json", GEMM, "line (4|5).*allow list"),
        ("customize-dtypes/matmul.cfg", WIDE_PRODUCT, "line (1|2) says so"),
        ("customize-dtypes/matmul_family.cfg", GEMM, "line (1|2) says so"),
    ],
)
def test_published_files(write, name, body, words, saving):
    option = "modify_mixlist" if name.startswith("mixlist") else "customize_dtypes"
    options = {option: write(SAVINGS[saving]((PUBLISHED / name).read_text())), "device": "simnpu"}
    weights = {"w": ONES, "b": np.full(2, 4e4, np.float32)}
    y, report = compute(body, BIG, weights, precision="mixed_fp16", fallback="error", **options)
    assert re.search(words, reasons(report))
    assert np.isinf(y).all() == ("allow" in words)
