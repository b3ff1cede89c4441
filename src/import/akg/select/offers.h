// The types and layouts that each op offers to the selector. Each offer has an entry for each
// operand, and then one for the result. The search relies on an op's offers forming a chain.
#pragma once

#include "import/akg/kernel.h"

namespace graft::akg {

using DTypes = std::vector<DType>;
using Formats = std::vector<Format>;

// Both refuse an op that the selector does not take.
std::vector<DTypes> offered_dtypes(const Kernel& kernel, const Step& step);
std::vector<Formats> offered_formats(const Kernel& kernel, const Step& step);

}  // namespace graft::akg
