// Makes an `Op` of a row of the table in elementwise.cpp.
#pragma once

#include "ops/elementwise.h"

namespace graft {
namespace detail {

Types infer_pointwise(const Pointwise& meaning, Symbols& symbols, const Attrs& attrs,
                      std::span<const Type> operands);
void evaluate_pointwise(const Pointwise& meaning, std::span<const Tensor> operands,
                        const Tensor& result);
/// Has a conversion keep the bits, not the number.
OpTraits on_bits(OpTraits conversion);

}  // namespace detail

/// The last parameter differs for each use, which gives each op its own `meaning`.
template <class Unique = decltype([] {})>
OpTraits define_pointwise(std::string_view name, const Pointwise& row,
                          decltype(OpTraits::gradient) gradient = nullptr) {
  static const Pointwise meaning = row;
  OpTraits op{
      .name = name, .kind = Op::Kind::elementwise, .gradient = gradient, .pointwise = &meaning};
  if (row.signature == Pointwise::Signature::conversion) op.attributes = {{"to", DType()}};
  op.infer = [](Symbols& symbols, const Attrs& attrs, std::span<const Type> operands) {
    return detail::infer_pointwise(meaning, symbols, attrs, operands);
  };
  op.evaluate = [](const Attrs&, std::span<const Tensor> operands,
                   std::span<const Tensor> results) {
    detail::evaluate_pointwise(meaning, operands, results[0]);
  };
  return op;
}

}  // namespace graft
