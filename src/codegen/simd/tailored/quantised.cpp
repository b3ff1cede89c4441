#include "codegen/simd/tailored/quantised.h"

#include <algorithm>
#include <cmath>

#include "codegen/simd/tailored/bytes.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/widening.h"

namespace graft::simd {
namespace {

/// So many products of centred bytes cannot overflow an i32.
constexpr int64_t longest_sum = 1 << 15;

bool is_byte(Value x) { return x.dtype() == DType::u8 || x.dtype() == DType::i8; }
/// Whether it is a cast that keeps the value of a byte.
bool is_widened_byte(Value x) {
  if (!x->is(op::cast) || !is_byte(x->operands[0])) return false;
  const DType from = x->operands[0].dtype(), to = x.dtype();
  return is_float(to) || (lowest(to) <= lowest(from) && highest(to) >= highest(from));
}

/// `(bytes - zero) * scale`, with one zero point. That is an i32, and the scale may be null.
struct Quantised {
  Value bytes, zero, scale;

  /// The same numbers in the other type of byte.
  Quantised as(DType dtype) const {
    if (bytes.dtype() == dtype) return *this;
    const bool was_signed = dtype == DType::u8;
    return {bitcast(bytes ^ (was_signed ? -128 : 128), dtype), zero + (was_signed ? 128 : -128),
            scale};
  }
  Value centred() const { return cast(bytes, DType::i16) - cast(zero, DType::i16); }
};

/// Like `known_scalar`, but for a list of bytes that is too long to have been folded.
std::optional<double> uniform_number(Value x) {
  while (x->is(Reshape::op) || x->is(Broadcast::op) || is_widened_byte(x)) x = x->operands[0];
  const Tensor* tensor = constant_of(x);
  if (tensor == nullptr || !is_byte(x) || tensor->count() == 0) return known_scalar(x);
  const Ints numbers = integers(*tensor);
  return std::ranges::count(numbers, numbers[0]) == std::ssize(numbers) ? std::optional(numbers[0])
                                                                        : std::nullopt;
}

/// Null unless it is one number that a byte of this type could hold.
Value read_zero(Value zero, DType dtype) {
  if (is_widened_byte(zero) && zero.type().count() == 1 && zero->operands[0].dtype() == dtype)
    return cast(reshape(zero->operands[0], {}), DType::i32);
  const double number = uniform_number(zero).value_or(0.5), least = dtype == DType::u8 ? 0 : -128;
  const bool fits = number >= least && number < least + 256 && number == std::floor(number);
  return fits ? scalar(zero.graph(), DType::i32, number) : Value();
}

std::optional<Quantised> read_quantised(Value x) {
  if (x->is(Transpose::op)) {
    std::optional<Quantised> inner = read_quantised(x->operands[0]);
    if (!inner) return inner;
    const Ints order = x->as<Transpose>().order;
    inner->bytes = transpose(inner->bytes, order);
    if (!inner->scale) return inner;
    Shape shape = inner->scale.shape();
    shape.insert(shape.begin(), order.size() - shape.size(), 1);
    inner->scale = transpose(reshape(inner->scale, shape), order);
    return inner;
  }
  const Shape& shape = x.shape();
  Value scale, zero;
  if (x->is(op::mul) && x.dtype() == DType::f32) scale = x->operands[1], x = x->operands[0];
  if (x->is(op::sub)) zero = x->operands[1], x = x->operands[0];
  if (!is_widened_byte(x) || x.shape() != shape) return std::nullopt;
  const Value bytes = x->operands[0];
  zero = zero ? read_zero(zero, bytes.dtype()) : scalar(x.graph(), DType::i32, 0);
  return zero ? std::optional(Quantised{bytes, zero, scale}) : std::nullopt;
}

class Product {
 public:
  Product(const Node& node, const Quantised& a, const Quantised& w)
      : node_(node),
        is_conv_(node.is(Conv::op) || node.is(op::widening_conv)),
        a_(a),
        w_(w),
        axis_(is_conv_ ? 0 : w.bytes.rank() - 1),
        columns_(w.bytes.dim(axis_)),
        depth_(w.bytes.dim(is_conv_ ? 1 : -2).constant()) {}

  bool is_possible() const {
    if (is_conv_ ? node_.as<Conv>().groups != 1 : w_.bytes.rank() != 2) return false;
    const int64_t terms = floor_div(w_.bytes.type().count(), columns_).constant();
    if (terms == 0 || terms > longest_sum) return false;
    if (node_.type().dtype == DType::i32) return true;
    return a_.scale && w_.scale && a_.scale.type().count() == 1 && has_column_scales();
  }

  /// (a - zero) w is a w - zero (the sum of w), if padding holds the zero point. Null if the
  /// weights have a zero point too.
  Value in_bytes() const {
    const Quantised a = a_.as(DType::u8), w = w_.as(DType::i8);
    const std::optional<double> fill = known_scalar(a.zero);
    if (known_scalar(w.zero) != 0 || (is_conv_ && !fill)) return {};
    Attrs attrs = node_.attrs;
    if (is_conv_) attrs.emplace_back(static_cast<int64_t>(*fill));
    const Value sums =
        apply_op(is_conv_ ? byte_conv : byte_matmul, in_packs(a.bytes, w.bytes, 4), attrs);
    return fill == 0 ? sums : sums - by_column(sums_by_column(w.bytes, axis_) * a.zero);
  }

  Value in_pairs() const {
    return apply_op(*widening_form(*node_.op), in_packs(a_.centred(), w_.centred(), 2),
                    node_.attrs);
  }

  /// Rounds less often than the product of floats did.
  Value scaled(Value sums) const {
    return cast(sums, DType::f32) * by_column(reshape(a_.scale, {}) * w_.scale);
  }

 private:
  /// Both operands, with their depth filled up by zeros.
  Values in_packs(Value a, Value w, int64_t pack) const {
    const auto filled = [&](Value x, int axis) {
      Shape after(x.rank(), 0);
      after[axis] = round_up(depth_, pack) - depth_;
      return pad(x, scalar_like(x, 0), Shape(x.rank(), 0), after);
    };
    return {filled(a, is_conv_ ? 1 : a.rank() - 1), filled(w, is_conv_ ? 1 : 0)};
  }

  bool has_column_scales() const {
    const Size count = w_.scale.type().count();
    const int back = w_.bytes.rank() - axis_;
    return count == 1 || (w_.scale.rank() >= back && w_.scale.dim(-back) == count);
  }

  Value by_column(Value list) const {
    Shape shape(is_conv_ ? w_.bytes.rank() - 1 : 1, 1);
    shape[0] = list.type().count();
    return reshape(list, shape);
  }

  const Node& node_;
  const bool is_conv_;
  const Quantised a_, w_;
  const int axis_;
  const Size columns_;
  const int64_t depth_;
};

}  // namespace

Value integer_product(const Node& product, const Values& operands, const Target& target) {
  const bool is_real = product.is(Op::Kind::contraction) && product.type().dtype == DType::f32;
  if (!is_real && !(is_widening(product) && product.type().dtype == DType::i32)) return {};
  const std::optional<Quantised> a = read_quantised(operands[0]), w = read_quantised(operands[1]);
  if (!a || !w) return {};
  const Product restated(product, *a, *w);
  if (!restated.is_possible()) return {};
  const Value sums = target.multiplies_bytes() ? restated.in_bytes() : Value();
  if (!is_real) return sums;
  // Without an instruction for pairs, floats are faster.
  if (!sums && !target.multiplies_i16()) return {};
  return restated.scaled(sums ? sums : restated.in_pairs());
}

}  // namespace graft::simd
