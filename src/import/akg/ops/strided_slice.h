// TensorFlow's StridedSlice: a Python subscript, spelt as three lists and five masks.
#pragma once

#include "import/akg/call.h"

namespace graft::akg {

Value strided_slice(Call& call);

}  // namespace graft::akg
