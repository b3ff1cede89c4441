"""CLBlast's matmul, on matrices that stay on the first OpenCL device that graft would pick."""

import ctypes
from ctypes import byref, c_float, c_size_t, c_uint, c_ulong, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

GPU, ANY, COPY_HOST_POINTER = 4, 0xFFFFFFFF, 1 << 5
ROW_MAJOR, AS_IT_IS = 101, 111
SINGLE = 32


def check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"OpenCL or CLBlast gave the status {status}")


class Clblast:
    def __init__(self) -> None:
        self._cl, self._blast = ctypes.CDLL("libOpenCL.so.1"), ctypes.CDLL("libclblast.so.1")
        for name in ("clCreateContext", "clCreateCommandQueue", "clCreateBuffer"):
            getattr(self._cl, name).restype = c_void_p
        self._device = device = self._first_device()
        self._context = c_void_p(self._cl.clCreateContext(None, 1, byref(device), None, None, None))
        self._queue = c_void_p(
            self._cl.clCreateCommandQueue(self._context, device, c_ulong(0), None)
        )

    def _first_device(self) -> c_void_p:
        platforms, count, device = (c_void_p * 16)(), c_uint(), c_void_p()
        check(self._cl.clGetPlatformIDs(16, platforms, byref(count)))
        for kind in (GPU, ANY):
            for platform in platforms[: count.value]:
                if (
                    self._cl.clGetDeviceIDs(
                        c_void_p(platform), c_ulong(kind), 1, byref(device), None
                    )
                    == 0
                ):
                    return device
        raise RuntimeError("there is no OpenCL device")

    def override(self, kernel: str, parameters: dict[str, int]) -> None:
        names = (ctypes.c_char_p * len(parameters))(*(name.encode() for name in parameters))
        values = (c_size_t * len(parameters))(*parameters.values())
        call = self._blast.CLBlastOverrideParameters
        check(call(self._device, kernel.encode(), SINGLE, c_size_t(len(parameters)), names, values))

    def upload(self, array: NDArray[Any]) -> c_void_p:
        start, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        return c_void_p(
            self._cl.clCreateBuffer(self._context, c_ulong(COPY_HOST_POINTER), size, start, None)
        )

    def download(self, buffer: c_void_p, shape: tuple[int, int]) -> NDArray[Any]:
        array = np.empty(shape, np.float32)
        place = (c_size_t(0), c_size_t(array.nbytes), c_void_p(array.ctypes.data))
        check(self._cl.clEnqueueReadBuffer(self._queue, buffer, 1, *place, 0, None, None))
        return array

    def multiply(self, a: c_void_p, b: c_void_p, to: c_void_p, sizes: tuple[int, int, int]) -> None:
        rows, depth, columns = map(c_size_t, sizes)
        start = c_size_t(0)
        operands = (a, start, depth, b, start, columns, c_float(0), to, start, columns)
        how = (ROW_MAJOR, AS_IT_IS, AS_IT_IS, rows, columns, depth, c_float(1))
        check(self._blast.CLBlastSgemm(*how, *operands, byref(self._queue), None))
        check(self._cl.clFinish(self._queue))
