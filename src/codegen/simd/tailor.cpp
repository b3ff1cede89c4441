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

Value as_integers(const Node& node, const Values& operands, bool is_constant,
                  const Target& target) {
  return is_constant ? integer_product(node, operands, target) : Value();
}

Value as_lean(const Node& node, const Values& operands, bool is_constant,
              const Target& /*target*/) {
  return is_constant ? lean_product(node, operands) : Value();
}

}  // namespace

bool may_tailor(const Node& node) {
  return node.is(Op::Kind::contraction) || is_widening(node) || node.is(ConvTranspose::op);
}

std::span<const Tailoring> tailorings() {
  static constexpr Tailoring all[] = {
      {"integer-product", as_integers}, {"winograd", as_winograd}, {"narrow-weights", as_lean}};
  return all;
}

}  // namespace graft::simd
