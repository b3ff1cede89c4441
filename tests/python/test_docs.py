"""The code blocks of the README and the docs work as they are written.

A page's blocks run in order, in a folder with the classifier as `model.onnx`, and `x.npy` and
`in.npz` as inputs for it. Tiny language models stand in for those that the pages name. A block
in another language, such as `text`, is only for show.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import option_page
from helpers import ROOT, normal
from language_models import write_llama, write_tokenizer

PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
# These build or install the project, which other tests cover.
SETUP = re.compile(r"(git|cd|make|(\S*/)?pip|sudo|source)\b")


def blocks(page, *languages):
    found = re.findall(r"^```(\S*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [code for language, code in found if language in languages]


def pages_with(*languages):
    pages = [page for page in PAGES if blocks(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def run(page, classifier, tmp_path, request):
    if "hf_hub_download" in page.read_text():
        request.getfixturevalue("minilm")
    for name in ("my-model", "HuggingFaceTB/SmolLM2-135M-Instruct"):
        write_tokenizer(write_llama(tmp_path / name))
    np.save(tmp_path / "x.npy", normal(2, 4))
    np.savez(tmp_path / "in.npz", x=normal(2, 4))
    (tmp_path / ".venv").symlink_to(sys.prefix)
    shutil.copytree(ROOT / "tests/data/paddle-3", tmp_path / "inference")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return lambda *command: subprocess.check_call(command, cwd=tmp_path, env=environment)


@pages_with("sh", "bash")
def test_shell(page, run):
    lines = "".join(blocks(page, "sh", "bash")).replace("\\\n", "").splitlines()
    makefile = (ROOT / "Makefile").read_text().replace("\\\n", "")
    targets = re.search(r"^\.PHONY:(.*)", makefile, re.MULTILINE)[1].split()
    assert {line.split()[1] for line in lines if line.startswith("make ")} <= set(targets)
    run("bash", "-euxo", "pipefail", "-c", "\n".join(x for x in lines if not SETUP.match(x)))


@pages_with("python")
def test_python(page, run):
    if page.name == "pytorch.md":
        pytest.skip("tests/torch runs these, in the environment that has PyTorch")
    without_pytorch = [code for code in blocks(page, "python") if "import torch" not in code]
    run(sys.executable, "-c", "\n".join(without_pytorch))


@pages_with("cpp")
def test_cpp(page, run, installed, tmp_path):
    """A block with a `main` is run. Any other is an excerpt, and must occur in the sources."""
    flags = ["-std=c++20", f"-I{installed}/include", f"-L{installed}/lib", "-lgraft"]
    files = [
        file
        for top in ("include", "src", "devices", "tests/cpp")
        for file in (ROOT / top).rglob("*.*")
    ]
    sources = "".join(file.read_text() for file in files).split()
    for code in blocks(page, "cpp"):
        if "int main(" in code:
            (tmp_path / "block.cpp").write_text(code)
            run("c++", "block.cpp", *flags, f"-Wl,-rpath,{installed}/lib", "-o", "block")
            run("./block")
        else:
            assert " ".join(code.split()) in " ".join(sources)


@pages_with("c")
def test_c(page, run, tmp_path):
    """A block is part of a plugin."""
    (tmp_path / "block.c").write_text("".join(blocks(page, "c")))
    headers = ["-include", "string.h", "-include", ROOT / "src/cli/scaffold/device.h"]
    run("cc", "-fsyntax-only", "-Werror", f"-I{ROOT}/include/graft", *headers, "block.c")


def test_the_page_of_options_is_current(cli):
    page = option_page.rendered(json.loads(cli("options", "--json").stdout))
    if os.environ.get("GRAFT_TEST_UPDATE"):
        option_page.PAGE.write_text(page)
    assert option_page.PAGE.read_text() == page, "run this test again with GRAFT_TEST_UPDATE=1"
