// Resampling images.
#include "import/onnx/ops/common.h"

namespace graft::onnx {

Translators resize_ops() { return {}; }

}  // namespace graft::onnx
