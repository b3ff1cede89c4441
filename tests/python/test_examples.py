"""The demo of `make run`, the C++ example, and the installations that users build against."""

import os
import socket
import subprocess
import sys

import numpy as np

from helpers import ROOT, assert_close, classify


def run_demo(environment):
    command = [sys.executable, ROOT / "examples" / "embed.py"]
    said = subprocess.check_output(command, env=environment, text=True, timeout=300)
    assert "First result in" in said
    similarities = np.array([line.split()[:4] for line in said.splitlines()[-4:]], float)
    np.testing.assert_array_equal(np.diag(similarities), 1)
    return said, similarities


def test_the_demo_pairs_sentences_by_meaning(minilm):
    said, similarities = run_demo(os.environ)
    assert "Offline" not in said
    assert list(np.argmax(similarities - np.eye(4), axis=1)) == [1, 0, 3, 2]


def test_the_demo_gives_up_on_a_hub_that_never_answers(tmp_path):
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("HF_") and not name.lower().endswith("_proxy")
    }
    with socket.create_server(("127.0.0.1", 0)) as silent:
        environment |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_ETAG_TIMEOUT": "1000000",
        }
        said, _ = run_demo(environment)
    assert "Offline" in said and "made on the spot" in said


def test_the_cpp_example_builds_against_an_installation(installed, classifier, tmp_path):
    build = tmp_path / "build"
    prefix = f"-DCMAKE_PREFIX_PATH={installed}"
    subprocess.check_call(["cmake", "-S", ROOT / "examples" / "cpp", "-B", build, prefix])
    subprocess.check_call(["cmake", "--build", build])
    scores = subprocess.check_output([build / "classify", classifier, "0.5", "-1", "2", "0"])
    assert_close(np.array(scores.split(), float), classify(np.array([0.5, -1, 2, 0])))


def test_an_installed_command_finds_its_own_plugins(installed):
    listing = subprocess.check_output([installed / "bin" / "graft", "devices", "--json"], text=True)
    assert "libgraft_cpu.so" in listing and str(ROOT / "build" / "lib") not in listing
