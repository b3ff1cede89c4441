// Matching a caller's tensors to a model's inputs, and their sizes to symbols.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "import/model.h"

namespace graft {

/// In the order of `ports`. Refuses a wrong name, type or shape.
std::vector<Tensor> checked_inputs(const std::vector<Port>& ports,
                                   const std::map<std::string, Tensor>& given);

/// Translates the model for inputs like these. Each varying axis is a symbol, in order.
Graph trace(const Model& model, const std::vector<Ints>& shapes);

/// The values of a traced graph's symbols for these shapes, if they pass its guards.
std::optional<Ints> bind_symbols(const Model& model, const Graph& graph,
                                 const std::vector<Ints>& shapes);

}  // namespace graft
