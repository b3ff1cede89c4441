"""Builds a custom op with Paddle's own tools, and saves a model that uses it.

python custom.py FOLDER
"""

import sys
import zlib  # noqa: F401  Paddle 2 crashes if its own copy is loaded first.
from pathlib import Path

import paddle
from paddle.utils.cpp_extension import load

from save import save

SOURCE = """
#include "paddle/extension.h"
using Tensors = std::vector<paddle::Tensor>;
Tensors shift(const paddle::Tensor& x, const paddle::Tensor& y, float by) { return {x - y * by}; }
using Shape = std::vector<int64_t>;
std::vector<Shape> shape(Shape x, Shape) { return {x}; }
std::vector<paddle::DataType> type(paddle::DataType x, paddle::DataType) { return {x}; }
PD_BUILD_OP(shift).Inputs({"X", "Y"}).Outputs({"Out"}).Attrs({"by: float"})
    .SetKernelFn(PD_KERNEL(shift)).SetInferShapeFn(PD_INFER_SHAPE(shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(type));
"""

folder = Path(sys.argv[1])
(folder / "shift.cc").write_text(SOURCE)
ops = load("shift_op", [str(folder / "shift.cc")], build_directory=str(folder))


class Shifted(paddle.nn.Layer):
    def forward(self, x, y):
        return ops.shift(x.exp(), y, 2.5)


save(folder, Shifted, ["n,k", "n,k"])
