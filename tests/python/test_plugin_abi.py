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


WITHOUT_CANCEL = """
#include <dlfcn.h>
#include "graft/plugin.h"
const graft_plugin* graft_plugin_init(const graft_host* host) {
  static graft_plugin plugin;
  __typeof__(graft_plugin_init)* init = dlsym(dlopen(SIMNPU, RTLD_NOW), "graft_plugin_init");
  plugin = *init(host);
  plugin.cancel = 0;
  return &plugin;
}"""


def test_a_hung_device_that_cannot_cancel_is_left_alone(tmp_path, cli, write_model):
    """simnpu would abort if anything that the kernel may be using were released."""
    (tmp_path / "shim.c").write_text(WITHOUT_CANCEL)
    flags = [f"-I{ROOT}/include", f'-DSIMNPU="{ROOT}/build/lib/graft/libgraft_simnpu.so"']
    subprocess.check_call(
        ["cc", "-shared", "-fPIC", *flags, "shim.c", "-o", "shim.so"], cwd=tmp_path
    )
    model = write_model("g (float[4] x) => (float[4] y) { y = Neg(x) }")
    options = ["provider=library", "simnpu.fault=kernel_hang", "timeout=0.5"]
    result = cli("run", model, "--device", "./shim.so", *(f"--set={o}" for o in options), status=1)
    assert (
        "is lost: the kernel for Neg 'y' did not end within the timeout of 0.5 s" in result.stderr
    )


@pytest.mark.parametrize("content", [b"", b"some text\n" * 100, None])
def test_a_file_that_is_no_library_is_refused_by_name(content, tmp_path, cli, classifier):
    if content is not None:
        (tmp_path / "npu.so").write_bytes(content)
    message = cli("run", classifier, "--device", "./npu.so", status=2).stderr
    assert re.search("cannot load the plugin '.*npu.so'", message)
