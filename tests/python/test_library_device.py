"""The kernels that docs/devices.md lists are enough for the zoo, and none of them is idle."""

import re

import pytest

import graft
from cases import ZOO
from engines import read_inputs
from helpers import EXPORTED, ROOT
from scaffolds import new_plugin
from small_zoo import SMALL_ZOO, assert_matches_onnxruntime, encoder

KERNELS = ROOT / "examples" / "library_device" / "kernels.c"


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return new_plugin(tmp_path_factory.mktemp("library") / "acme", "library", kernels=KERNELS)


def listed():
    page = (ROOT / "docs" / "devices.md").read_text()
    section = page.split("### The fewest kernels\n")[1].split("\n#")[0]
    ops = set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|.*", section, re.MULTILINE))))
    assert f"These {len(ops)} " in section
    return ops


def ops_used(plugin, model, inputs):
    session = graft.Session(model, device=plugin, fallback="error")
    assert_matches_onnxruntime(session, model, inputs)
    return {op for s in session.explain()["steps"] if s["device"] == "acme" for op in s["ops"]}


def test_the_example_has_the_listed_kernels_and_no_others():
    assert set(re.findall(r'^    \{"(\w+)",', KERNELS.read_text(), re.MULTILINE)) == listed()


def test_small_models_use_them_all(plugin):
    assert set().union(*(ops_used(plugin, *make()) for make in SMALL_ZOO)) == listed()


@pytest.mark.slow
def test_the_zoo_uses_them_all(plugin):
    models = [EXPORTED / f"{name}.onnx" for name in ZOO]
    assert set().union(*(ops_used(plugin, m, read_inputs(m)) for m in models)) == listed()


def test_sizes_may_change_and_a_bad_index_is_reported(plugin):
    session = graft.Session(encoder()[0], device=plugin, fallback="error")
    for size in [(2, 7), (3, 20), (1, 1), (4, 3)]:
        model, inputs = encoder(*size)
        assert_matches_onnxruntime(session, model, inputs)
    inputs["ids"][1, 2] = -77
    with pytest.raises(graft.Error, match="the index -77 is out of range for an axis of size 50"):
        session.run(None, inputs)
