// Products of quantised tensors, restated to multiply their integers.
#pragma once

#include "codegen/simd/simd.h"

namespace graft::simd {

/// For a product with constant weights. Null unless both of its operands are made from bytes.
Value integer_product(const Node& product, const Values& operands, const Target& target);

}  // namespace graft::simd
