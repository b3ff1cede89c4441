// The first products of a deep stack. Every later layer magnifies what they round: in a ResNet-50
// with random weights, the first five of its 54 products cause over four fifths of fp16's error.
#pragma once

#include "ir/graph.h"

namespace graft {

/// By node id: the matmuls and convolutions in the first tenth of a chain of 32 or more, in which
/// no layer norm or RMS norm comes between.
std::vector<bool> find_early_products(const Graph& graph);

/// A product to about twice the digits of `half`, from products of halves into f32. Each f32
/// operand is a half and what that leaves over, and only the product of the leftovers is dropped.
Value split_product(const Node& model, Value a, Value b, DType half);

}  // namespace graft
