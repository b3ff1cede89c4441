"""Switches, levels, orders, math, streams and the cache's modes; and Ascend's names for them."""

import json
import os
import re

import numpy as np
import pytest

import graft
from helpers import ROOT, ascend_files, assert_close, normal, onnx_bytes
from simnpu_models import RESNET, TRANSFORMER, images, sentences
from small_zoo import SMALL_ZOO, assert_matches_onnxruntime


def kernels(model, feed, **options):
    session = graft.Session(model, **options)
    session.run(None, feed)
    return [step["ops"] for step in session.explain()["steps"]]


def off(cli, *flags):
    switches = json.loads(cli("options", "--switches", "--json", *flags).stdout)
    return {each["name"] for each in switches if each["value"] == "off"}


@pytest.mark.parametrize("build", SMALL_ZOO)
@pytest.mark.parametrize(
    "options", [{"optimization": 0}, {"order": "breadth", "math": "precise"}], ids=str
)
def test_results_stay_right(build, options):
    model, inputs = build()
    assert_matches_onnxruntime(graft.Session(model, **options), model, inputs)


def test_levels():
    none, rewritten, fused = (kernels(TRANSFORMER, sentences(2), optimization=i) for i in range(3))
    assert len(none) > len(rewritten) > len(fused)
    assert "attention" not in str(none)
    assert "attention" in str(rewritten)


@pytest.mark.parametrize(
    ("switch", "options"),
    [
        ("conv-norm", {}),
        ("fuse-consumers", {}),
        ("fuse-producers", {}),
        ("library-epilogues", {"provider": "library"}),
        ("whole-subgraphs", {"device": "simnpu", "precision": "fp16", "provider": "graph"}),
    ],
)
def test_a_switch(switch, options):
    usual = kernels(RESNET, images(2), **options)
    assert kernels(RESNET, images(2), switches={switch: False}, **options) != usual


def test_siblings():
    model = onnx_bytes(
        "g (float[9] x) => (float[1] a, float[1] b) { a = ReduceSum(x) b = ReduceMax(x) }"
    )
    assert len(kernels(model, {"x": normal(9)})) == 1
    assert len(kernels(model, {"x": normal(9)}, switches="fuse-siblings=off")) == 2


def test_a_name_beats_its_group(cli):
    assert off(cli, "--set=switches=gelu=on,rewrites=off") == off(
        cli, "--set=switches=rewrites=off"
    ) - {"gelu"}
    assert "did you mean 'winograd'" in cli("options", "--set=switches=vinograd=0", status=2).stderr


@pytest.mark.parametrize(
    ("order", "expected"), [("model", "acbed"), ("breadth", "acebd"), ("depth", "abecd")]
)
def test_order(order, expected):
    model = onnx_bytes("""g (float[3] x) => (float[3] d, float[3] b, float[3] e) {
        [a] a = Exp(x)  [c] c = Neg(x)  [b] b = Sin(a)  [e] e = Cos(x)  [d] d = Abs(c) }""")
    session = graft.Session(model, order=order, fusion="off")
    session.run(None, {"x": normal(3)})
    assert "".join(step["origins"][0] for step in session.explain()["steps"]) == expected


def test_math_by_op():
    model = onnx_bytes(
        "g (float[n] x) => (float[n] a, float[n] b) { [first] a = Tanh(x) b = Tanh(a) }"
    )
    x = normal(5000)

    def exact(**options):
        a, b = graft.Session(model, **options).run(None, {"x": x})
        return [(y == np.float32(np.tanh(np.float64(z)))).all() for y, z in [(a, x), (b, a)]]

    assert exact() == [False, False]
    assert exact(math="precise") == [True, True]
    assert exact(math_ops={"Tanh": "precise", "first": "fast"}) == [False, True]


@pytest.mark.parametrize(("streams", "made"), [(1, 1), (2, 2), (4, 3)])
def test_streams(classifier, streams, made):
    def run(allowed):
        fault = {"simnpu.fault": "stream", "simnpu.fault_after": allowed}
        options = {"device": "simnpu", "precision": "fp16", "fallback": "error", **fault}
        graft.Session(classifier, streams=streams, **options).run(None, {"x": normal(2, 4)})

    run(made)
    with pytest.raises(graft.Error, match="no queue is left"):
        run(made - 1)


@pytest.mark.parametrize(
    ("mode", "writes", "reads"),
    [("on", True, True), ("off", False, False), ("read", False, True), ("rebuild", True, False)],
)
def test_cache_modes(classifier, tmp_path, mode, writes, reads):
    def finds(mode):
        session = graft.Session(classifier, cache_dir=tmp_path, cache=mode)
        session.run(None, {"x": normal(2, 4)})
        return session.stats()["kernels_compiled"] == 0

    assert not finds(mode)
    assert finds("on") == writes
    assert finds(mode) == reads


def test_the_cache_drops_what_was_used_longest_ago(tmp_path):
    def compiles(op, **options):
        model = onnx_bytes(f"g (float[3] x) => (float[3] y) {{ y = {op}(x) }}")
        session = graft.Session(model, cache_dir=tmp_path, **options)
        session.run(None, {"x": normal(3)})
        return session.stats()["kernels_compiled"]

    for op in ("Neg", "Abs", "Floor", "Ceil", "Round"):
        compiles(op)
    (tmp_path / "kernels/notes.txt").write_text("not ours")
    for path in (tmp_path / "kernels").iterdir():
        os.utime(path, (0, 0))
    size = sum(path.stat().st_size for path in (tmp_path / "kernels").iterdir())
    assert not compiles("Neg")
    assert compiles("Relu", cache_size=size)
    assert [compiles(op) for op in ("Relu", "Neg", "Abs")] == [0, 0, 1]
    assert (tmp_path / "kernels/notes.txt").exists()


@pytest.mark.parametrize("path", ascend_files("fusion-switch"), ids=lambda path: path.name)
def test_published_switch_files(path):
    actual = graft.Session(RESNET, fusion_switch_file=path).run(None, images(1))[0]
    assert_close(actual, graft.Session(RESNET).run(None, images(1))[0])


def test_a_switch_file(cli, tmp_path):
    groups = {"GraphFusion": {"GeluFusionPass": "on", "ALL": "off", "OddPass": "off"}}
    (tmp_path / "s.cfg").write_text(json.dumps({"Switch": groups}), "utf-16")
    flag = "--set=fusion_switch_file=s.cfg"
    assert off(cli, flag) == off(cli, "--set=switches=rewrites=off,gelu=on")
    assert "nothing like Ascend's OddPass" in cli("options", flag).stderr
    (tmp_path / "s.cfg").write_text('{"Switch": {"UBFusion": {"ALL": "of"}}}')
    assert "Switch.UBFusion.ALL" in cli("options", flag, status=2).stderr


INI = "[ByOpType]\nExp=high_precision\n[ByNodeName]\nhead = high_performance\n"
TRANSLATIONS = [
    ({"precision_mode": "force_fp16"}, {"precision": "force_fp16"}),
    ({"precision_mode_v2": "origin"}, {"precision": "origin"}),
    ({"op_select_implmode": "high_precision"}, {"math": "precise"}),
    (
        {"op_select_implmode": "high_precision", "optypelist_for_implmode": "Exp,Erf"},
        {"math_ops": "Exp=precise,Erf=precise"},
    ),
    ({"op_precision_mode": "modes.ini"}, {"math_ops": "Exp=precise,head=fast"}),
    ({"optimization_switch": "gelu:off;silu:on"}, {"switches": "gelu=off,silu=on"}),
    ({"oo_level": "O1", "topo_sorting_mode": 0}, {"optimization": "1", "order": "breadth"}),
    (
        {"op_compiler_cache_mode": "force", "op_compiler_cache_dir": "c"},
        {"cache": "rebuild", "cache_dir": "c"},
    ),
    ({"insert_op_file": "a.cfg"}, {"aipp": "a.cfg"}),
    (
        {"enable_dump": True, "dump_data": "stats", "dump_path": "d", "dump_step": "0|3-5"},
        {"dump": "stats", "debug_dir": "d", "dump_steps": "0,3-5"},
    ),
    ({"dump_mode": "all", "dump_layer": "a b"}, {"dump_side": "both", "dump_ops": "a,b"}),
    ({"enable_dump_debug": True}, {"check_overflow": "on"}),
    ({"enable_exception_dump": 1, "op_debug_level": 2}, {"debug": "symbols"}),
    ({"op_debug_config": "debug.cfg"}, {"debug": "bounds"}),
    ({"enable_profiling": True, "profiling_mode": 1}, {"profile": "on"}),
    ({"profiling_options": '{"output": "p", "hccl": "on"}'}, {"debug_dir": "p"}),
    ({"hccl_timeout": 9, "op_wait_timeout": 3, "op_execute_timeout": 1}, {"timeout": "9"}),
    ({"graph_exec_timeout": 500}, {"timeout": "500ms"}),
    ({"static_memory_policy": 2, "external_weight": True}, {"share": "ascend"}),
    ({"hcom_parallel": False}, {"streams": "1"}),
]


@pytest.mark.parametrize(("theirs", "ours"), TRANSLATIONS, ids=lambda given: next(iter(given)))
def test_ascends_names(cli, tmp_path, theirs, ours):
    (tmp_path / "modes.ini").write_text(INI)
    (tmp_path / "debug.cfg").write_text("op_debug_config=ccec_g,oom")
    (tmp_path / "c.json").write_text(json.dumps(theirs))
    result = cli("options", "--json", "--config=c.json")
    values = {option["name"]: option["value"] for option in json.loads(result.stdout)}
    assert ({name: values[name] for name in ours}, result.stderr) == (ours, "")


def test_the_table_of_ascends_names(cli):
    table = json.loads(cli("options", "--ascend", "--json").stdout)
    translated = {row["name"] for row in table if row["maps_to"] not in (None, row["name"])}
    assert translated == {name for theirs, _ in TRANSLATIONS for name in theirs}
    idle = [row["name"] for row in table if row["maps_to"] is None]
    warnings = cli("options", *(f"--set={name}=1" for name in idle)).stderr
    assert re.findall(r"option '(\w+)' has no meaning", warnings) == idle
    assert cli("options", "--ascend").stdout in (ROOT / "docs/ascend.md").read_text()
    assert "did you mean 'dump_layer'" in cli("options", "--set=dump_layr=a", status=2).stderr


def test_every_option_of_the_description_is_in_the_table(cli):
    page = ROOT.parent / "shared/ascend-formats.md"
    if not page.exists():
        pytest.skip("the description of Ascend's options is not at hand")
    tables = re.findall(r"^\|Option\|.*?\n\n", page.read_text(), re.MULTILINE | re.DOTALL)
    cells = [line.split("|")[1] for table in tables for line in table.strip().splitlines()[2:]]
    names = {name.lower() for cell in cells for name in re.findall(r"\w+", cell)} - {"environment"}
    assert names <= {row["name"] for row in json.loads(cli("options", "--ascend", "--json").stdout)}
