"""Each layer includes only those before it, and a plugin nothing of ours but plugin.h."""

import re

import pytest

from helpers import ROOT

# Folders in one row may not include each other.
LAYERS = [
    ["include/graft"],
    ["src/base"],
    ["src/cluster"],
    ["src/ir"],
    ["src/ops"],
    ["src/import"],
    ["src/transform"],
    ["src/codegen", "src/export"],
    ["src/device"],
    ["src/compile"],
    ["src/runtime"],
    ["src/train", "src/generate"],
    ["src/inspect"],
    ["src/cli", "python"],
]


def folders_in(parent):
    return sorted(f"{parent}/{path.name}" for path in (ROOT / parent).iterdir() if path.is_dir())


def included_by(folder):
    """Each (file, header of ours that it includes), however the include is spelled."""
    sources = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".c", ".cpp")]
    assert sources
    for source in sources:
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', source.read_text(), re.M):
            places = [base / name for base in (source.parent, ROOT / "src", ROOT / "include", ROOT)]
            if header := next((place.resolve() for place in places if place.is_file()), None):
                yield source.relative_to(ROOT), header.relative_to(ROOT)


def assert_includes_only(folder, allowed):
    assert [
        f"{source} includes {header}"
        for source, header in included_by(folder)
        if not any(header.is_relative_to(place) for place in [folder, *allowed])
    ] == []


@pytest.mark.parametrize("folder", ["include/graft", *folders_in("src"), "python"])
def test_a_layer_includes_only_earlier_ones(folder):
    (rank,) = (rank for rank, row in enumerate(LAYERS) if folder in row)
    assert_includes_only(folder, [earlier for row in LAYERS[:rank] for earlier in row])


@pytest.mark.parametrize("folder", folders_in("devices"))
def test_a_plugin_includes_only_the_abi(folder):
    assert_includes_only(folder, ["include/graft/plugin.h"])


def test_the_abi_stands_alone():
    assert [pair for pair in included_by("include/graft") if pair[0].name == "plugin.h"] == []


def test_examples_include_only_the_public_api():
    assert_includes_only("examples", ["include/graft"])


@pytest.mark.parametrize("plugin", ["opencl", "cuda"])
def test_the_engine_does_not_know_a_gpu_plugin(plugin):
    tops = ("src", "include", "python", "cmake")
    files = [ROOT / "CMakeLists.txt", *(path for top in tops for path in (ROOT / top).rglob("*"))]
    sources = [
        path for path in files if path.suffix in (".h", ".c", ".cpp", ".py", ".txt", ".cmake")
    ]
    assert [path for path in sources if plugin in path.read_text().lower()] == []
