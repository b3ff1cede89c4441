"""NVIDIA's own compiler, which needs no GPU."""

import ctypes
import re
from functools import cache
from pathlib import Path

TOOLKIT = Path("/usr/local/cuda")


@cache
def library():
    return ctypes.CDLL(str(TOOLKIT / "lib64/libnvrtc.so"))


def compiled(source, architecture):
    """Gives the PTX, and the bytes that do not fit in registers."""
    nvrtc, program = library(), ctypes.c_void_p()
    assert (
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"k.cu", 0, None, None)
        == 0
    )

    def text(kind):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{kind}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer)
        return buffer.value.decode()

    options = [f"-arch=sm_{architecture}".encode(), b"--ptxas-options=-v"]
    status = nvrtc.nvrtcCompileProgram(program, 2, (ctypes.c_char_p * 2)(*options))
    log, ptx = text("ProgramLog"), text("PTX")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert status == 0, log
    spills = re.findall(r"(\d+) bytes spill", log)
    assert spills, log
    return ptx, sum(map(int, spills))
