// AKG's `op_select_format`: the types and layouts in which a kernel can take and give its tensors.
#pragma once

#include <string>
#include <vector>

#include "import/akg/kernel.h"

namespace graft::akg {

/// The nth entries of all the ports make one combination.
struct PortChoices {
  std::string key;   ///< "input0", or "output0".
  std::string name;  ///< "x0", or "y0".
  std::string dtypes, formats;
};

std::vector<PortChoices> select_formats(const Kernel& kernel);

}  // namespace graft::akg
