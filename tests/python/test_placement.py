"""Who computes what, on a device with three providers."""

import numpy as np
import pytest

import graft
from helpers import assert_close, normal, onnx_bytes
from simnpu_models import simnpu

DIAMOND = onnx_bytes("""diamond (float[n] x) => (float[n] y) {
    [top] a = Exp(x)
    [left] b = Sin(a)
    [right] c = Cos(a)
    [further] d = Abs(c)
    [bottom] y = Add(b, d)
}""")


def places(session):
    """Checks the diamond, and gives each step as (device/provider, nodes)."""
    x = normal(9)
    assert_close(session.run(None, {"x": x})[0], np.sin(np.exp(x)) + np.abs(np.cos(np.exp(x))))
    steps = session.explain()["steps"]
    return [(f"{step['device']}/{step['provider']}", set(step["origins"])) for step in steps]


def test_a_graph_provider_gets_all_that_it_can():
    assert places(simnpu(DIAMOND, provider="graph")) == [
        ("simnpu/graph", {"top", "left", "right", "further", "bottom"})
    ]


@pytest.mark.parametrize("name", ["left", "Sin", "sin"])
def test_a_pinned_node_splits_a_subgraph_only_where_it_must(name):
    session = simnpu(DIAMOND, provider="graph", host_ops=[name])
    assert places(session) == [
        ("simnpu/graph", {"top", "right", "further"}),
        ("cpu/generated", {"left"}),
        ("simnpu/graph", {"bottom"}),
    ]
    report = session.explain()
    assert [(f["node"], f["reason"]) for f in report["fallbacks"]] == [
        ("left", "host_ops names it")
    ]
    assert report["transfers"] == 4


def test_provider_ops_beats_provider():
    session = simnpu(DIAMOND, provider="library", provider_ops={"top": "graph", "Add": "generated"})
    assert {name: where for where, names in places(session) for name in names} == {
        "top": "simnpu/graph",
        **dict.fromkeys(["left", "right", "further"], "simnpu/library"),
        "bottom": "simnpu/generated",
    }
    assert session.explain()["fallbacks"] == []


@pytest.mark.parametrize("wish", ["Add=library,bottom=graph", "bottom=graph,Add=library"])
def test_a_nodes_name_beats_its_op_type(wish):
    session = simnpu(DIAMOND, provider_ops=wish)
    assert [where for where, names in places(session) if "bottom" in names] == ["simnpu/graph"]


def test_a_misspelt_name_is_warned_of(capfd):
    places(simnpu(DIAMOND, "library", host_ops=["Sinn"]))
    assert "host_ops names 'Sinn'" in capfd.readouterr().err


@pytest.mark.parametrize(("fallback", "device"), [("warn", "cpu"), ("error", "simnpu")])
def test_a_small_island_stays_on_the_host_unless_that_is_an_error(fallback, device, capfd):
    session = simnpu(DIAMOND, "library", host_ops=["top", "bottom"], fallback=fallback)
    assert {where.split("/")[0] for where, names in places(session) if "right" in names} == {device}
    assert ("would not pay for their transfers" in capfd.readouterr().err) == (fallback == "warn")


def test_a_large_island_pays_for_its_transfers():
    model = onnx_bytes(
        """g (float16[512, 512] x) => (float16[512, 512] y) {
            [before] a = Neg(x) [product] b = MatMul(a, a) [after] y = Abs(b)
        }"""
    )
    session = simnpu(model, "library", host_ops=["before", "after"], fallback="allow", threads=1)
    x = np.eye(512, dtype=np.float16)
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], x)
    assert {f["node"] for f in session.explain()["fallbacks"]} == {"before", "after"}


def test_fp64_falls_back():
    session = simnpu(
        onnx_bytes("g (double[2] x) => (double[2] y) { y = Neg(x) }"), fallback="allow"
    )
    assert session.run(None, {"x": np.array([1e-300, 2])})[0].tolist() == [-1e-300, -2]
    assert "the chip has no fp64" in session.explain()["fallbacks"][0]["reason"]


def test_a_device_without_providers_falls_back_whole():
    session = simnpu(DIAMOND, "none", fallback="allow")
    assert {where for where, _ in places(session)} == {"cpu/generated"}
    assert {f["reason"] for f in session.explain()["fallbacks"]} == {"it has no providers"}


def test_a_failed_compilation_is_an_error_if_fallback_is():
    with pytest.raises(graft.Error, match=r"cannot compute(.|\n)*could not be compiled"):
        places(simnpu(DIAMOND, simnpu_fault="compilation"))


def test_a_compiler_that_hangs_is_stopped(capfd):
    faults = {"simnpu_fault": "compilation_hang", "simnpu_fault_times": 1}
    assert {where for where, _ in places(simnpu(DIAMOND, timeout=1, **faults))} == {
        "simnpu/library"
    }
    assert "was stopped after 5 s" in capfd.readouterr().err


BROKEN_COMPILERS = {
    "fails": ("echo 'no licence' >&2; exit 3", "failed with status 3:\nno licence"),
    "crashes": ("kill -SEGV $$", "crashed (Segmentation fault)"),
    "hangs": ("sleep 3600", "was stopped after 5 s"),
    "writes nothing": ("true", "wrote no output"),
    "writes rubbish": ('while [ "$1" != -o ]; do shift; done; echo no > "$2"', "too short"),
}


@pytest.mark.parametrize("how", BROKEN_COMPILERS)
def test_the_cpu_gets_by_with_a_broken_compiler(how, tmp_path, capfd):
    script, log = BROKEN_COMPILERS[how]
    compiler = tmp_path / "cc"
    compiler.write_text(f"#!/bin/sh\n{script}\n")
    compiler.chmod(0o755)
    steps = places(graft.Session(DIAMOND, timeout=1, **{"cpu.compiler": compiler}))
    assert "cpu/generated" not in {where for where, _ in steps}
    assert log in capfd.readouterr().err


@pytest.mark.parametrize(
    ("option", "value"),
    [("seed", "-1"), ("memory", "3X"), ("memory", "99999999999G"), ("delay", "1K")],
)
def test_a_bad_value_is_refused_by_name(option, value):
    with pytest.raises(graft.Error, match=f"simnpu.{option} must be a whole number.*'{value}'"):
        simnpu(DIAMOND, **{f"simnpu_{option}": value})
