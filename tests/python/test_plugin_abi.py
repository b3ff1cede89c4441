"""Files that are no plugin, and plugins of other versions."""

import re
import subprocess

import numpy as np
import pytest

import graft
from helpers import ROOT, assert_close, normal, onnx_bytes

MODEL = onnx_bytes("g (float[n] x) => (float[n] y) { a = Neg(x) b = Exp(a) y = Neg(b) }")


@pytest.fixture
def build(tmp_path):
    def plugin(*flags):
        path, source = tmp_path / "libgraft_old.so", ROOT / "tests/python/old_plugin.c"
        subprocess.check_call(
            ["cc", "-shared", "-fPIC", f"-I{ROOT}/include", *flags, source, "-o", path]
        )
        return path

    return plugin


def test_a_plugin_with_shorter_structs_works(build):
    session, x = graft.Session(MODEL, device=build(), fallback="allow"), normal(5)
    assert_close(session.run(None, {"x": x})[0], -np.exp(-x))
    assert [step["device"] for step in session.explain()["steps"]] == ["old", "cpu", "old"]
    (y,) = session.run_on_device(None, {"x": session.to_device(x)})
    assert_close(y.numpy(), -np.exp(-x))
    with pytest.raises(graft.Error, match="cannot share its memory through DLPack"):
        y.__dlpack__()


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("-DMAJOR=2", "is for version 2 of the ABI(.|\n)*upgrade graft"),
        ("-DLAST=download", "lacks `download`"),
        ("-Dgraft_plugin_init=something_else", "is not a plugin"),
    ],
)
def test_a_library_is_refused_by_name(build, flag, cause):
    path = build(flag)
    with pytest.raises(graft.Error, match=f"{re.escape(str(path))}' {cause}"):
        graft.Session(MODEL, device=path)


@pytest.mark.parametrize("content", [b"", b"some text\n" * 100, None])
def test_a_file_that_is_no_library_is_refused_by_name(content, tmp_path, cli, classifier):
    if content is not None:
        (tmp_path / "npu.so").write_bytes(content)
    message = cli("run", classifier, "--device", "./npu.so", status=2).stderr
    assert re.search("cannot load the plugin '.*npu.so'", message)
