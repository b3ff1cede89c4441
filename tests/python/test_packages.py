"""The wheel, the git URL, and plugins as wheels, in an environment outside the checkout."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from helpers import ROOT, assert_close, classify

RUN = """import numpy, graft
x = numpy.ones((1, 4), numpy.float32)
print(*graft.Session("model.onnx", {}).run(None, dict(x=x))[0].flat)"""


def test_a_build_names_the_packages_that_it_lacks(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "CLI11")]
    result = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, *hidden], capture_output=True, text=True
    )
    assert result.returncode != 0
    assert "sudo apt-get install libfmt-dev libcli11-dev\n" in result.stderr


@pytest.fixture(scope="module", params=["wheel", "git"])
def scripts(request, tmp_path_factory):
    """Of a new environment. The git URL gives the last commit."""
    url = "git+" + ROOT.as_uri().replace("//", "//localhost", 1)  # An old pip needs a host.
    if request.param == "wheel":
        subprocess.check_call(["make", "wheel"], cwd=ROOT)
        url = next((ROOT / "build/wheel").glob("*.whl")).as_uri()
    folder = tmp_path_factory.mktemp("venv")
    subprocess.check_call([sys.executable, "-m", "venv", folder])
    wanted = [f"tensorgraft[torch] @ {url}", "onnx", "onnxruntime"]
    subprocess.check_call([folder / "bin/pip", "install", "--quiet", "--no-compile", *wanted])
    yield folder / "bin"
    shutil.rmtree(folder)


def assert_classifies(scripts, folder, code):
    scores = subprocess.check_output([scripts / "python", "-c", code], cwd=folder)
    assert_close(np.array(scores.split(), float), classify(np.ones(4)))


@pytest.mark.slow
@pytest.mark.parametrize("first", ["graft, onnx, onnxruntime", "onnxruntime, onnx, graft"])
@pytest.mark.parametrize("provider", ["generated", "library"])
def test_it_runs_a_model(scripts, classifier, first, provider):
    code = f"""import importlib.metadata, {first}
assert importlib.metadata.version("tensorgraft") == graft.__version__
{RUN.format(f"provider='{provider}'")}"""
    assert_classifies(scripts, classifier.parent, code)
    assert subprocess.check_output([scripts / "graft", "run", classifier]).startswith(b"logits")


@pytest.mark.slow
def test_it_runs_minilm(scripts, minilm, tmp_path):
    code = """import sys, graft, numpy, onnxruntime
ids = numpy.array([[101, 7592, 2088, 102]])
feed = dict(input_ids=ids, attention_mask=ids * 0 + 1, token_type_ids=ids * 0)
sessions = graft.Session(sys.argv[1]), onnxruntime.InferenceSession(sys.argv[1])
numpy.save("both.npy", [session.run(None, feed)[0] for session in sessions])"""
    subprocess.check_call([scripts / "python", "-c", code, minilm], cwd=tmp_path)
    assert_close(*np.load(tmp_path / "both.npy"))


@pytest.mark.slow
@pytest.mark.parametrize("first", ["torch", "graft, torch", "torch, graft"])
def test_it_is_a_backend_of_torch_compile(scripts, tmp_path, first):
    code = f"""import {first}
model, x = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.GELU()), torch.randn(2, 4)
fast = torch.compile(model, backend="graft", fullgraph=True, options=dict(fallback="error"))
torch.testing.assert_close(fast(x), model(x))"""
    subprocess.check_call([scripts / "python", "-c", code], cwd=tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("scripts", ["wheel"], indirect=True)
def test_the_wheel_carries_its_libraries(scripts):
    (package,) = scripts.parent.glob("lib/*/site-packages/graft")
    (licences,) = package.parent.glob("tensorgraft-*/licenses/bundled")
    assert {"nanobind", "libcli11-dev", "Apache-2.0"} < {file.name for file in licences.iterdir()}
    listing = subprocess.check_output(
        ["ldd", package / "bin/graft", *package.rglob("*.so")], text=True
    )
    outside = {
        name
        for name, place in re.findall(r"(\w[\w+]*)\S* => (\S+)", listing)
        if not place.startswith(str(scripts.parent))
    }
    assert outside <= {"libc", "libm", "libstdc++", "libgcc_s", "libz", "libOpenCL"}


@pytest.mark.slow
def test_cmake_finds_the_package(scripts, classifier, tmp_path):
    (package,) = scripts.parent.glob("lib/*/site-packages/graft")
    source, build = ROOT / "examples/cpp", tmp_path / "build"
    subprocess.check_call(["cmake", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={package}"])
    subprocess.check_call(["cmake", "--build", build])
    scores = subprocess.check_output([build / "classify", classifier, "1", "1", "1", "1"])
    assert_close(np.array(scores.split(), float), classify(np.ones(4)))


@pytest.mark.slow
def test_a_plugin_is_found_by_its_entry_point(scripts, classifier, tmp_path):
    subprocess.check_call([scripts / "graft", "new-device", tmp_path / "acme"])
    subprocess.check_call([scripts / "pip", "install", "--quiet", tmp_path / "acme"])
    assert_classifies(scripts, tmp_path, RUN.format("device='acme', fallback='error'"))
    command = [scripts / "graft", "run", classifier, "--device", "acme"]
    assert subprocess.check_output(command).startswith(b"logits")
