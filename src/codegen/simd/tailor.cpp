// Which nodes are restated, and how.
#include "codegen/simd/anchors.h"
#include "codegen/simd/tailored/winograd.h"

namespace graft::simd {

bool may_tailor(const Node& node) { return node.is(Op::Kind::contraction); }

Value tailor(const Node& node, const Values& operands, const std::vector<Known>& known,
             const Target& target) {
  if (!node.is(Conv::op) || known[node.operands[1].id()] == Known::at_run_time) return {};
  const int64_t tile = best_winograd_tile(node, target);
  return tile > 0 ? winograd_conv(operands[0], operands[1], node.as<Conv>(), tile) : Value();
}

}  // namespace graft::simd
