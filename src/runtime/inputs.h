// Matching a caller's tensors to a model's inputs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "import/model.h"

namespace graft {

/// In the order of the ports. Refuses a wrong name, type or shape.
std::vector<Tensor> checked_inputs(const std::vector<Port>& ports,
                                   const std::map<std::string, Tensor>& given,
                                   const Model* adapter = nullptr);

/// Copies the new value of each assigned input into the caller's tensor, if that can be written to.
void write_back(const Model& model, const std::map<std::string, Tensor>& given,
                const std::vector<Tensor>& outputs, bool write_borrowed);

}  // namespace graft
