"""Fixtures that the Python tests share."""

import os
import subprocess

import numpy as np
import pytest

import embed
from helpers import CLASSIFIER, GRAFT, ROOT, onnx_bytes

pytest.register_assert_rewrite("gpus", "paddle_files")


@pytest.fixture(scope="session", autouse=True)
def private_options(tmp_path_factory):
    """Keeps the tests from the user's options and kernel cache."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("GRAFT_") and not name.startswith("GRAFT_TEST_"):
                patch.delenv(name)
        patch.setenv("GRAFT_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture
def cli(tmp_path):
    """Runs the command in the test's folder, and checks its exit status."""

    def run(*arguments, status=0, **how):
        how = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace", **how}
        result = subprocess.run([GRAFT, *map(str, arguments)], cwd=tmp_path, timeout=300, **how)
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture
def write_model(tmp_path):
    """Saves a graph in ONNX's text syntax as a file in the test's folder."""

    def write(text, name="model.onnx"):
        (tmp_path / name).write_bytes(onnx_bytes(text))
        return tmp_path / name

    return write


@pytest.fixture
def classifier(tmp_path):
    """`model.onnx` in the test's folder, from x f32[batch,4] to logits f32[batch,3]."""
    (tmp_path / "model.onnx").write_bytes(CLASSIFIER)
    return tmp_path / "model.onnx"


@pytest.fixture(scope="session")
def minilm():
    """The path of the published all-MiniLM-L6-v2."""
    return embed.fetch("onnx/model.onnx") or pytest.skip("the model hub cannot be reached")


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The prefix of an installation of this build, which has been moved since."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.check_output(["cmake", "--install", ROOT / "build", "--prefix", folder / "first"])
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="session")
def faulty(tmp_path_factory):
    """A plugin with an option `fault`, at a path that a shell needs quoted."""
    plugin = tmp_path_factory.mktemp("plugin") / "it's faulty.so"
    flags = ["-O1", "-shared", "-fPIC", "-pthread", f"-I{ROOT}/include"]
    subprocess.check_call(["cc", *flags, ROOT / "tests/plugins/faulty.c", "-o", plugin])
    return plugin


@pytest.fixture
def save(tmp_path):
    """Writes `model.onnx` in the test's folder, and its inputs as `in.npz`."""

    def write(model, inputs):
        (tmp_path / "model.onnx").write_bytes(model)
        np.savez(tmp_path / "in.npz", **inputs)
        return "model.onnx", "-i", "in.npz"

    return write
