// What the execution models share about the kernels that users write for their own ops.
#pragma once

#include "codegen/expressions.h"
#include "codegen/source.h"
#include "ops/custom.h"

namespace graft {

/// One of the two in a definition.
using KernelText = std::string CustomOp::*;

template <KernelText text>
bool has_kernel(const Node& node) {
  if (!is_custom(*node.op)) return false;
  const std::shared_ptr<const Custom> op = node.as<CustomCall>().definition();
  return !(op->texts.*text).empty() && op->kernels_suit(node.operands);
}

template <class Target>
Terms row_major(const Node& node, const Target& /*target*/) {
  return {std::vector<Terms::Operand>(node.operands.size(), {Layout()}),
          std::vector<Layout>(node.types.size())};
}

/// How many rows the first result has.
Size rows_of(const Node& node);

/// For a template: `$rows`, `$columns`, `$ours` and then `$names`, which declare what the kernel
/// may use, and its `$body`.
Holes custom_holes(const Region& region, Expressions& out, KernelText text);

}  // namespace graft
