// Finds softmax and the norms. A layer norm is found in steps: a root mean square, its centred
// operand, and then its scale and bias.
#include "ops/movement.h"
#include "ops/norm.h"
#include "ops/reduce.h"
#include "transform/polynomial.h"
#include "transform/raise.h"

namespace graft {
namespace {

using namespace pattern;

/// Looks through reshapes that end where they began, as when axes are dropped and put back.
Value unreshaped(Value value) {
  Value start = value;
  while (start->is(Reshape::op)) start = start->operands[0];
  return start.shape() == value.shape() ? start : value;
}

/// The one axis along which a is the maximum of x, and b the sum of the exponentials of y.
/// Without the shift, a softmax overflows, and so is not the same function.
std::optional<int64_t> softmax_axis(const Match& m) {
  const Value peak = unreshaped(m.old(a)), total = unreshaped(m.old(b));
  Match terms(m.pass());
  if (!peak->is(op::reduce_max) || peak->operands[0] != m.old(x) ||
      !terms.matches({op::reduce_sum, {Pattern(op::exp, {y})}}, total) || terms.old(y) != m.old(y))
    return std::nullopt;
  const Ints axes = peak->as<Reduce>().axes;
  if (axes.size() != 1 || total->as<Reduce>().axes != axes) return std::nullopt;
  return axes[0];
}

template <Value function(Value, int64_t)>
Value raise_softmax(const Match& m) {
  const std::optional<int64_t> axis = softmax_axis(m);
  return axis ? function(m[x], *axis) : Value();
}

/// A mean over the last axes, plus a constant.
struct Mean {
  Value operand;
  int64_t axis;
  double offset;
};

std::optional<Mean> mean_in(Value value) {
  for (const Value part : parts_of(value)) {
    const Value total = unreshaped(part);
    if (!total->is(op::mean) && !total->is(op::reduce_sum)) continue;
    const Value operand = total->operands[0];
    const Ints axes = total->as<Reduce>().axes;
    if (axes.empty() || axes.front() + std::ssize(axes) != operand.rank()) continue;
    const Size count =
        total->is(op::mean) ? 1 : product(std::span(operand.shape()).subspan(axes.front()));
    std::optional<Polynomial> wanted = polynomial_of(value, {part});
    if (!wanted || !count.is_constant() || count == 0) continue;
    std::erase_if(*wanted, [](const auto& term) { return term.first[0] != 0; });
    const double offset = wanted->empty() ? 0 : wanted->begin()->second;
    (*wanted)[{1}] = 1 / static_cast<double>(count.constant());
    if (computes(value, {part}, *wanted)) return Mean{operand, axes.front(), offset};
  }
  return std::nullopt;
}

/// The root is x over the square root of y.
Value raise_rms_norm(const Match& m) {
  const std::optional<Mean> square = mean_in(m.old(y));
  if (!square || square->operand.shape() != m.old(x).shape() ||
      !computes(square->operand, {m.old(x)}, {{{2}, 1}}))
    return {};
  return rms_norm(m[x], scalar_like(m[x], 1), square->axis, square->offset);
}

Value raise_layer_norm(const Match& m) {
  const auto how = m.root()->as<RmsNorm>();
  const std::optional<Mean> centre = mean_in(m.old(y));
  if (!centre || centre->operand != m.old(x) || centre->axis != how.axis || centre->offset != 0 ||
      m.root().shape() != m.old(x).shape())
    return {};
  return layer_norm(m[x], m[a], scalar_like(m[x], 0), how.axis, how.epsilon);
}

/// Whether z is the same for each of the rows that the inner norm works on.
template <class Norm>
bool is_per_column(const Match& m) {
  const Value norm = m.old(inner);
  const Shape& shape = m.old(z).shape();
  const int64_t leading = std::ssize(shape) - (norm.rank() - norm->as<Norm>().axis);
  return m.root().shape() == norm.shape() &&
         product(std::span(shape).first(std::max<int64_t>(leading, 0))) == 1;
}

/// The inner norm, with z as one of its operands.
template <size_t operand>
Value with_operand(const Match& m) {
  const Node& norm = m.old(inner).node();
  Values operands = m.pass().operands(norm);
  operands[operand] = m[z];
  return apply_op(*norm.op, operands, norm.attrs);
}

}  // namespace

Rules norm_rules() {
  const Pattern shifted = y(x - a);
  const Pattern root(op::sqrt, {y});
  const auto rms = [](const Pattern& p, const Pattern& scale) {
    return Pattern(RmsNorm::op, {p, scale});
  };
  const auto layer = [](const Pattern& scale) {
    return once(inner({LayerNorm::op, {x, scale, 0}}));
  };
  // clang-format off
  return {
      {"softmax",             Pattern(op::exp, {shifted}) / b,    raise_softmax<softmax>},
      {"log-softmax",         shifted - Pattern(op::log, {b}),    raise_softmax<log_softmax>},
      {"rms-norm",            x / root,                           raise_rms_norm},
      {"rms-norm-by-inverse", x * (1 / root),                     raise_rms_norm},
      {"rms-norm-by-power",   x * pow(y, -0.5),                   raise_rms_norm},
      {"layer-norm",          rms(x - y, a),                      raise_layer_norm},
      {"rms-norm-scale",      once(inner(rms(x, 1))) * z,         with_operand<1>,  is_per_column<RmsNorm>},
      {"layer-norm-scale",    layer(1) * z,                       with_operand<1>,  is_per_column<LayerNorm>},
      {"layer-norm-bias",     layer(a) + z,                       with_operand<2>,  is_per_column<LayerNorm>},
  };
  // clang-format on
}

}  // namespace graft
