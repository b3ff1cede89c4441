// Ops of the user's own. docs/custom-ops.md has the language of the formulas and of the kernels.
#pragma once

#include <string>

#include "graft/error.h"

namespace graft {

/// It needs a decomposition or a kernel. All else that is empty is left out.
struct CustomOp {
  /// With a domain, as "example.Snake", or for any domain, as "Snake".
  std::string name;
  /// Its operands, its attributes with their defaults, and its results: "x, a, bias=0.5 -> y".
  std::string signature;
  /// A formula for the results.
  std::string decomposition;
  /// A formula that is never computed, but has the types and shapes of the results. Without it,
  /// they are those of the decomposition, or else that of the first operand.
  std::string type_rule;
  /// A formula for the gradient of each operand. That of the result `y` is called `dy`.
  std::string gradient;
  /// C statements that compute one row of the first result: on cores with vectors, and in a
  /// work-group.
  std::string vector_kernel, group_kernel;
  /// The operands that the kernels are for, as "f32[...,s1], f32[s1]". Any others get the
  /// decomposition. By default every operand is f32[...,s1].
  std::string example;
};

/// For all models that are opened from now on. It replaces any op of the same name.
GRAFT_API void register_op(const CustomOp& op);

}  // namespace graft
