// Which nodes are restated, and how.
#include "codegen/simd/anchors.h"
#include "codegen/simd/tailored/lean.h"
#include "codegen/simd/tailored/quantised.h"
#include "codegen/simd/tailored/winograd.h"
#include "ops/conv_transpose.h"
#include "ops/widening.h"

namespace graft::simd {
namespace {

Value as_winograd(const Node& node, const Values& operands, bool is_constant,
                  const Target& target) {
  if (node.is(ConvTranspose::op)) {
    const Value y = node.op->decompose(node.attrs, operands)[0];
    return as_winograd(y.node(), y->operands, is_constant, target);
  }
  const int64_t tile = node.is(Conv::op) ? best_winograd_tile(node, is_constant, target) : 0;
  return tile > 0 ? winograd_conv(operands[0], operands[1], is_constant, node.as<Conv>(), tile)
                  : Value();
}

}  // namespace

bool may_tailor(const Node& node) {
  return node.is(Op::Kind::contraction) || is_widening(node) || node.is(ConvTranspose::op);
}

Value tailor(const Node& node, const Values& operands, const std::vector<Known>& known,
             const Target& target, bool allows_winograd) {
  const bool is_constant = known[node.operands[1].id()] != Known::at_run_time;
  Value restated = is_constant ? integer_product(node, operands, target) : Value();
  if (!restated && allows_winograd) restated = as_winograd(node, operands, is_constant, target);
  return restated || !is_constant ? restated : lean_product(node, operands);
}

}  // namespace graft::simd
