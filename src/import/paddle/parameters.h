// Reads a .pdiparams file: a record for each parameter, in the order of their names, which it
// lacks.
#pragma once

#include "import/onnx/proto.h"

namespace graft::paddle {

/// Checks each record against what the program declares, and points the parameter at its elements.
void find_elements(std::string_view file, std::vector<onnx::StoredTensor>& parameters);

}  // namespace graft::paddle
