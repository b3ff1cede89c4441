// Matching a caller's tensors to a model's inputs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graft/graft.h"

namespace graft {

/// In the order of `ports`. Refuses a wrong name, type or shape.
std::vector<Tensor> checked_inputs(const std::vector<Port>& ports,
                                   const std::map<std::string, Tensor>& given);

}  // namespace graft
