#include "ops/pointwise.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "ops/check.h"
#include "ops/movement.h"

namespace graft {
namespace {

using Signature = Pointwise::Signature;

size_t arity(const Pointwise& meaning) {
  if (meaning.signature == Signature::selection) return 3;
  return meaning.signature == Signature::binary || meaning.signature == Signature::comparison ? 2
                                                                                              : 1;
}

Tensor stretched(const Tensor& x, const Ints& shape) {
  if (x.count() == count_of(shape)) return x;
  Tensor full(x.dtype(), shape);
  copy_strided({full, strides_of(shape)}, {x, broadcast_strides(x.shape(), shape.size())}, shape);
  return full;
}

template <class Number>
void map_elements(Number (*function)(Number, Number, Number), std::span<const Tensor> operands,
                  const Tensor& result) {
  std::vector<Tensor> full;
  for (const Tensor& operand : operands) full.push_back(stretched(operand, result.shape()));
  auto at = [](const Tensor& tensor, int64_t position) {
    return static_cast<char*>(tensor.data()) + position * element_bytes(tensor.dtype());
  };
  constexpr int64_t chunk = 256;
  std::array<std::array<Number, chunk>, 3> x{};
  for (int64_t start = 0; start < result.count(); start += chunk) {
    const auto count = static_cast<size_t>(std::min(chunk, result.count() - start));
    for (size_t i = 0; i < full.size(); ++i)
      read_elements(full[i].dtype(), at(full[i], start), std::span(x[i].data(), count));
    for (size_t i = 0; i < count; ++i) x[0][i] = function(x[0][i], x[1][i], x[2][i]);
    write_elements(result.dtype(), at(result, start), std::span<const Number>(x[0].data(), count));
  }
}

}  // namespace

Types detail::infer_pointwise(const Pointwise& meaning, Symbols& symbols, const Attrs& attrs,
                              std::span<const Type> operands) {
  if (operands.size() != arity(meaning))
    throw bad_input("it takes {} operands, not {}", arity(meaning), operands.size());
  Type result = operands.back();
  if (meaning.whole.evaluate == nullptr) check::floating(result);
  if (meaning.real.evaluate == nullptr && is_float(result.dtype))
    throw bad_input("it needs integers or booleans, not {}", result);
  if (meaning.signature == Signature::selection && operands[0].dtype != DType::boolean)
    throw bad_input("the condition must be boolean, not {}", operands[0]);
  if (operands.size() > 1) check::same_dtype(operands[operands.size() - 2], result);
  for (const Type& operand : operands.first(operands.size() - 1))
    result.shape = check::broadcast(symbols, operand.shape, result.shape);
  if (meaning.signature == Signature::comparison) result.dtype = DType::boolean;
  if (meaning.signature == Signature::conversion) result.dtype = std::get<DType>(attrs[0]);
  return {result};
}

void detail::evaluate_pointwise(const Pointwise& meaning, std::span<const Tensor> operands,
                                const Tensor& result) {
  if (is_float(operands.back().dtype())) {
    map_elements(meaning.real.evaluate, operands, result);
  } else {
    map_elements(meaning.whole.evaluate, operands, result);
  }
}

OpTraits detail::on_bits(OpTraits conversion) {
  conversion.infer = [](Symbols& symbols, const Attrs& attrs, std::span<const Type> operands) {
    Types results = infer_pointwise(*op::bitcast.pointwise, symbols, attrs, operands);
    const DType from = operands[0].dtype, to = results[0].dtype;
    if (bits(from) != bits(to) || from == DType::boolean || to == DType::boolean)
      throw bad_input("the bits of {} cannot be read as {}", operands[0], to);
    return results;
  };
  conversion.evaluate = [](const Attrs&, std::span<const Tensor> operands,
                           std::span<const Tensor> results) {
    std::memcpy(results[0].data(), operands[0].data(), results[0].bytes());
  };
  return conversion;
}

Values broadcastable(Values operands, int skip) {
  Symbols& symbols = operands.at(0).graph().symbols();
  for (Value& x : operands) {
    Shape shape = x.shape();
    for (int back = skip + 1; back <= x.rank(); ++back) {
      Size& size = shape[x.rank() - back];
      const bool meets_another = std::ranges::any_of(operands, [&](Value other) {
        return back <= other.rank() && symbols.hint(other.dim(-back)) != 1;
      });
      if (meets_another && symbols.hint(size) == 1) size = symbols.specialise(size);
    }
    x = reshape(x, shape);
  }
  return operands;
}

Value elementwise(const Op& op, Values operands, Attrs attrs) {
  return apply_op(op, broadcastable(std::move(operands)), std::move(attrs));
}

Value operator~(Value x) { return x ^ x.graph().constant(tensor_of_integers(x.dtype(), {}, {-1})); }

Value cast(Value x, DType dtype) {
  return x.dtype() == dtype ? x : apply_op(op::cast, {x}, {dtype});
}

Value bitcast(Value x, DType dtype) {
  return x.dtype() == dtype ? x : apply_op(op::bitcast, {x}, {dtype});
}

}  // namespace graft
