#include "codegen/simd/tailored/lean.h"

#include <algorithm>
#include <numeric>

#include "codegen/indexing.h"
#include "ops/check.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft::simd {
namespace {

/// Fewer are not worth unpacking in every run.
constexpr int64_t least_weights = 1 << 14;

struct MatMulOp : LeanMatMul {
  Types infer(Symbols& symbols, const Type& a, const Type& numbers, const Type& /*zeros*/,
              const Type& /*scales*/) const {
    return MatMul::op.infer(symbols, {},
                            Types{a, {a.dtype, {numbers.dim(0) * per_byte, numbers.dim(1)}}});
  }

  Value decompose(Value a, Value numbers, Value zeros, Value scales) const {
    const Size &depth = a.dim(-1), &columns = numbers.dim(1);
    const Size blocks = ceil_div(depth, block);
    if (per_byte == 2) {
      const Value pairs = unsqueeze(numbers, {1});
      numbers = reshape(concat({pairs & 15, pairs >> 4}, 1), {depth, columns});
    }
    const auto by_row = [&](Value x) {
      x = broadcast(unsqueeze(broadcast(x, {blocks, columns}), {1}), {blocks, block, columns});
      return slice(reshape(x, {blocks * block, columns}), 0, 0, depth);
    };
    return matmul(a, (cast(numbers, a.dtype()) - by_row(zeros)) * by_row(scales));
  }
};

struct ConvOp : Conv {
  Types infer(Symbols& symbols, const Type& x, const Type& numbers, const Type& /*zeros*/,
              const Type& /*scales*/) const {
    return Conv::op.infer(symbols, {strides, dilations, before, after, groups},
                          Types{x, {x.dtype, numbers.shape}});
  }

  Value decompose(Value x, Value numbers, Value zeros, Value scales) const {
    const auto by_filter = [&](Value list) {
      Shape shape(numbers.rank(), 1);
      shape[0] = list.type().count();
      return reshape(list, shape);
    };
    return conv(x, (cast(numbers, x.dtype()) - by_filter(zeros)) * by_filter(scales), *this);
  }
};

/// An element of a value, in terms of loop variables.
struct Element {
  Value value;
  Index index;

  /// The same element, in the value that this one is a view of.
  Element unviewed() const {
    if (!is_view(value.node())) return *this;
    const Index there = value->op->locate ? value->op->locate(value.node(), index)[0].index : index;
    return Element{value->operands[0], there}.unviewed();
  }
  Element operand(size_t i) const {
    const Value x = value->operands[i];
    return Element{x, broadcast_index(x.shape(), index)}.unviewed();
  }
  Size offset() const { return flatten(index, value.shape()); }
};

/// The tensor that holds at `variables` what `base` holds at `offset`. It has size 1 along those
/// that do not matter. Null unless slicing and transposing give it.
Value view_at(Value base, Size offset, const Index& variables, Shape shape) {
  Ints strides, order;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::optional<Size> stride = stride_along(offset, variables[axis]);
    if (!stride || !stride->is_constant() || stride->constant() < 0) return {};
    strides.push_back(stride->constant());
    offset = offset - *stride * variables[axis];
    *stride == 0 ? void(shape[axis] = 1) : order.push_back(static_cast<int64_t>(axis));
  }
  if (!offset.is_constant()) return {};
  std::ranges::sort(order, std::greater(), [&](int64_t axis) { return strides[axis]; });

  Shape whole, part;
  int64_t span = base.type().count().constant();
  for (const int64_t axis : order) {
    if (span % strides[axis] != 0) return {};
    whole.emplace_back(span / strides[axis]);
    part.push_back(shape[axis]);
    span = strides[axis];
  }
  whole.emplace_back(span);
  part.emplace_back(1);
  const Shape starts = unflatten(offset, whole);
  for (size_t i = 0; i < whole.size(); ++i)
    if (starts[i].constant() + part[i].constant() > whole[i].constant()) return {};
  const Value sliced = slice(reshape(base, whole), starts, part, Ints(whole.size(), 1));

  Ints back(order.size());
  std::iota(back.begin(), back.end(), 0);
  std::ranges::sort(back, {}, [&](int64_t i) { return order[i]; });
  return reshape(transpose(squeeze(sliced, {-1}), back), shape);
}

/// One weight, as `(number - offset - zero) * scales...`.
struct Weight {
  Element number;
  std::optional<Element> zero;
  std::vector<Element> scales;
  double offset = 0;
};

bool is_nibble(Value x) {
  return x.dtype() == DType::u8 && x->is(op::bit_and) && known_scalar(x->operands[1]) == 15;
}

std::optional<Weight> take_apart(Value weights, const Index& index) {
  Weight parts{Element{weights, index}.unviewed()};
  Element& rest = parts.number;
  for (; rest.value->is(op::mul); rest = rest.operand(0)) parts.scales.push_back(rest.operand(1));
  if (rest.value->is(op::sub)) parts.zero = rest.operand(1), rest = rest.operand(0);
  if (!rest.value->is(op::cast)) return std::nullopt;
  rest = rest.operand(0);
  if (rest.value->is(op::sub) && rest.value.dtype() == DType::i8 &&
      known_scalar(rest.value->operands[1]) == 8)
    if (const Element raised = rest.operand(0);
        raised.value->is(op::cast) && is_nibble(raised.operand(0).value))
      parts.offset = 8, rest = raised.operand(0);
  const DType dtype = rest.value.dtype();
  return is_half(dtype) || dtype == DType::u8 || dtype == DType::i8 ? std::optional(parts)
                                                                    : std::nullopt;
}

/// Null unless the element varies along no other variables than these. A cast may hide a view.
Value table_of(const Element& element, const Index& variables, const Shape& shape) {
  if (element.value->is(op::cast)) {
    const Value narrow = table_of(element.operand(0), variables, shape);
    return narrow ? cast(narrow, element.value.dtype()) : narrow;
  }
  const Value table = view_at(element.value, element.offset(), variables, shape);
  return table && table.type().count() == 1 ? reshape(table, {}) : table;
}

/// Zeros and scales as [blocks, columns]. Empty if they vary within a block.
Values parameters_of(const Weight& weight, const Index& variables, const Shape& shape) {
  Graph& graph = weight.number.value.graph();
  const Value zeros =
      weight.zero ? table_of(*weight.zero, variables, shape) : scalar(graph, DType::f32, 0);
  Value scales;
  for (const Element& each : weight.scales) {
    const Value factor = table_of(each, variables, shape);
    if (!factor) return {};
    scales = scales ? scales * factor : factor;
  }
  if (!zeros) return {};
  return {weight.offset == 0 ? zeros : zeros + weight.offset,
          scales ? scales : scalar(graph, DType::f32, 1)};
}

/// The bytes of weights that are `(bytes[..., None] >> [0, 4]) & 15`, with the pairs along `axis`.
Value bytes_of_pairs(Value weights, int axis) {
  Shape shape = weights.shape();
  shape[axis] = floor_div(shape[axis], 2);
  if (shape[axis] * 2 != weights.dim(axis)) return {};
  const Index pair = loop_index(shape);
  const Size odd = Size::index("odd", 2);
  Index index = pair;
  index[axis] = pair[axis] * 2 + odd;
  const Element number = take_apart(weights, index).value().number;
  if (!is_nibble(number.value)) return {};
  const Element shifted = number.operand(0);
  if (!shifted.value->is(op::shift_right)) return {};
  const Element byte = shifted.operand(0), amount = shifted.operand(1);
  const Tensor* amounts = constant_of(amount.value);
  if (amounts == nullptr || amount.offset() != odd || integers(*amounts) != Ints{0, 4}) return {};
  const Value bytes = view_at(byte.value, byte.offset(), pair, shape);
  return bytes && bytes.shape() == shape ? bytes : Value();
}

/// With the pairs along the rows, however they were stored.
Value packed_nibbles(Value weights) {
  if (const Value bytes = bytes_of_pairs(weights, 0)) return bytes;
  const Value across = bytes_of_pairs(weights, 1);
  const Size rows = floor_div(weights.dim(0), 2);
  if (!across || rows * 2 != weights.dim(0)) return {};
  const Value even = unsqueeze(slice(across, 0, 0, rows, 2), {2});
  const Value odd = unsqueeze(slice(across, 0, 1, rows, 2), {2});
  return reshape(concat({(even & 15) | (odd << 4), (even >> 4) | (odd & 0xf0)}, 2),
                 {rows, weights.dim(1)});
}

Value as_matmul(Value a, Value weights, Value numbers) {
  const int64_t depth = weights.dim(0).constant();
  for (const int64_t block : Ints{depth, 1024, 512, 256, 128, 64, 32, 16, 8}) {
    const Shape shape = {ceil_div(depth, block), weights.dim(1)};
    const Index at = loop_index(shape);
    const Index index = {at[0] * block + Size::index("within", block), at[1]};
    const Values parameters = parameters_of(take_apart(weights, index).value(), at, shape);
    if (parameters.empty()) continue;
    const Value bytes = packed_nibbles(weights);
    return apply_op(LeanMatMul::op, {a, bytes ? bytes : numbers, parameters[0], parameters[1]},
                    {block, int64_t{bytes ? 2 : 1}});
  }
  return {};
}

}  // namespace

const Op LeanMatMul::op =
    define_tailored<MatMulOp>("lean_matmul", Op::Kind::composite, "block", "per_byte");
const Op lean_conv = define_tailored<ConvOp>("lean_conv", Op::Kind::composite, "strides",
                                             "dilations", "before", "after", "groups");

Value lean_product(const Node& product, const Values& operands) {
  const Value weights = operands[1];
  const bool is_matmul = product.is(MatMul::op);
  if (weights.dtype() != DType::f32 || weights.type().count().constant() < least_weights ||
      (is_matmul ? weights.rank() != 2 : !product.is(Conv::op) || product.as<Conv>().groups != 1))
    return {};
  const Index index = loop_index(weights.shape());
  const std::optional<Weight> weight = take_apart(weights, index);
  if (!weight) return {};
  const Element& number = weight->number;
  const Value numbers = view_at(number.value, number.offset(), index, weights.shape());
  if (!numbers || numbers.shape() != weights.shape()) return {};
  if (is_matmul) return as_matmul(operands[0], weights, numbers);

  const Values parameters = parameters_of(*weight, {0, index[0]}, {1, weights.dim(0)});
  if (parameters.empty()) return {};
  return apply_op(lean_conv, {operands[0], numbers, parameters[0], parameters[1]}, product.attrs);
}

}  // namespace graft::simd
