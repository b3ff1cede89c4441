"""`graft explain`: as text, as JSON, and as a page in a browser."""

import json
import re
import shutil
import subprocess

import pytest
from onnx import TensorProto, helper

ON_SIMNPU = ("--device", "simnpu", "--set", "provider=generated")


def write_chain(path, names):
    """Products of f32, which simnpu's matrix unit refuses, with a Tanh after each."""
    nodes = []
    for i, name in enumerate(names):
        nodes.append(helper.make_node("MatMul", [f"x{i}", "x0"], [f"y{i}"], name))
        nodes.append(helper.make_node("Tanh", [f"y{i}"], [f"x{i + 1}"], f"tanh{i}"))
    x, y = (
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, [4, 4]) for i in (0, len(names))
    )
    path.write_bytes(helper.make_model(helper.make_graph(nodes, "g", [x], [y])).SerializeToString())
    return path


def test_json_says_what_was_fused_and_what_reads_what(cli, classifier):
    report = json.loads(cli("explain", classifier, "--json").stdout)
    assert [(s["device"], s["provider"], s["ops"], s["reads"]) for s in report["steps"]] == [
        ("cpu", "generated", ["matmul", "tanh"], []),
        ("cpu", "generated", ["matmul"], [0]),
    ]
    assert (report["fallbacks"], report["transfers"], report["conversions"]) == ([], 0, 0)
    assert report["peak_bytes"] >= 4 * 48 * (4 + 3)


def test_a_raised_pattern_keeps_all_of_its_nodes(cli, write_model):
    model = write_model("""g (float[4, 8] x) => (float[4, 8] y) {
        axes = Constant<value_ints = [1]>()
        tiny = Constant<value_float = 1e-5>()
        [square] a = Mul(x, x)
        [mean] b = ReduceMean(a, axes)
        [guard] c = Add(b, tiny)
        [root] d = Sqrt(c)
        [scale] y = Div(x, d) }""")
    (step,) = json.loads(cli("explain", model, "--json").stdout)["steps"]
    assert sorted(step["origins"]) == ["guard", "mean", "root", "scale", "square"]


def test_text_lists_transfers_and_fallbacks(cli, write_model):
    model = write_model("""g (float[4, 4] x) => (float[4, 4] y, float[4, 4] z) {
        [product] y = MatMul(x, x)
        [curve] z = Tanh(x) }""")
    text = cli("explain", model, *ON_SIMNPU).stdout
    assert re.search(r"upload .* f32\[4,4\] +from the input 'x'", text)
    assert re.search(r"simnpu/\S+ +tanh .* curve", text)
    assert re.search(r"download .* from Tanh 'curve'", text)
    assert re.search(r"Fell back to cpu \(.+\):\n  MatMul 'product'", text)


def test_the_page_never_replaces_the_model(cli, classifier):
    before = classifier.read_bytes()
    assert "overwrite" in cli("explain", classifier, "--html", classifier, status=2).stderr
    assert classifier.read_bytes() == before


HOSTILE = "</script><img src=x onerror=document.body.remove()>&$data"


def test_the_page_stands_alone_and_keeps_names_as_text(cli, tmp_path):
    cli("explain", write_chain(tmp_path / "model.onnx", [HOSTILE]), "--html", "out.html")
    page = (tmp_path / "out.html").read_text()
    assert "<img" not in page and "http" not in page
    data = re.search(r'type="application/json">(.*?)</script>', page)[1]
    assert json.loads(data)["steps"][0]["origins"][0] == HOSTILE


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_draws_a_thousand_nodes(cli, tmp_path):
    model = write_chain(tmp_path / "model.onnx", [HOSTILE, *(f"product{i}" for i in range(499))])
    report = json.loads(cli("explain", model, *ON_SIMNPU, "--json", "--html", "out.html").stdout)
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}/profile", tmp_path / "out.html"]
    drawn = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert drawn.count("<g transform=") == len(report["steps"]) >= 500
    assert f"{len(report['steps'])} kernels · {len(report['fallbacks'])} fallbacks" in drawn
