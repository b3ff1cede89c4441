// Which nodes are restated, and how.
#include "codegen/simd/anchors.h"
#include "codegen/simd/tailored/lean.h"
#include "codegen/simd/tailored/quantised.h"
#include "codegen/simd/tailored/winograd.h"
#include "ops/widening.h"

namespace graft::simd {

bool may_tailor(const Node& node) { return node.is(Op::Kind::contraction) || is_widening(node); }

Value tailor(const Node& node, const Values& operands, const std::vector<Known>& known,
             const Target& target, bool allows_winograd) {
  if (known[node.operands[1].id()] == Known::at_run_time) return {};
  if (const Value integers = integer_product(node, operands, target)) return integers;
  const int64_t tile = allows_winograd && node.is(Conv::op) ? best_winograd_tile(node, target) : 0;
  return tile > 0 ? winograd_conv(operands[0], operands[1], node.as<Conv>(), tile)
                  : lean_product(node, operands);
}

}  // namespace graft::simd
