// The attributes of the ops that slide a window over an image.
#pragma once

#include "import/onnx/call.h"
#include "ops/contraction.h"

namespace graft::onnx {

/// How `weights` slide over the first input.
Conv conv_of(Call& c, Value weights);
/// Adds one number to each channel of `y`, if the node has this input.
Value with_bias(Call& c, size_t input, Value y);

}  // namespace graft::onnx
