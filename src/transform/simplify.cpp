// The simplifying rules. They keep NaN, infinity and integer wraparound as they are.
#include <algorithm>

#include "ops/contraction.h"
#include "ops/movement.h"
#include "ops/norm.h"
#include "ops/reduce.h"
#include "transform/rewrite.h"

namespace graft {
namespace {

using namespace pattern;

bool on_integers(const Match& m) { return is_integer(m.root().dtype()); }
bool on_floats(const Match& m) { return is_float(m.root().dtype()); }

/// With such values gone, no kernel has to compute an index from a size that is literally 0.
bool is_empty(const Match& m) {
  const Value root = m.root();
  return std::ranges::count(root.shape(), 0) > 0 && root->types.size() == 1 &&
         !root->is(Op::Kind::leaf) && !(root->is(Broadcast::op) && known_scalar(root->operands[0]));
}

Value one_reshape(const Match& m) { return reshape(m[x], m.root().shape()); }

Value one_transpose(const Match& m) {
  const Ints first = m.old(inner)->as<Transpose>().order;
  Ints order = m.root()->as<Transpose>().order;
  for (int64_t& axis : order) axis = first[axis];
  return transpose(m[x], order);
}

bool has_no_depth(const Match& m) { return m.old(x).dim(-1) == 1 && on_floats(m); }

/// The mean of a whole image has few results, but those of its lines are work for many cores.
bool is_of_an_image(const Match& m) {
  const Size count = floor_div(m.old(x).type().count(), m.root().type().count());
  const Ints axes = m.root()->as<Reduce>().axes;
  return m.root().dtype() == DType::f32 && axes.size() > 1 && count.is_constant() &&
         count.constant() >= 512 && m.old(x).dim(axes.back()) != 1 &&
         m.old(x).dim(axes.back()) != count;
}

/// Rounds twice.
Value mean_of_lines(const Match& m) {
  const Ints axes = m.root()->as<Reduce>().axes;
  return mean(mean(m[x], {axes.back()}), {axes.begin(), axes.end() - 1});
}

bool has_constant_weights(const Match& m) {
  return std::ranges::all_of(std::array{y, a, b, c, d},
                             [&](const Pattern& hole) { return constant_of(m.old(hole)); });
}

/// Changes the rounding: the factor meets the weights, not their sum.
Value fold_batch_norm(const Match& m) {
  const int rank = m.root().rank();
  const auto [factor, offset] = m.root()->as<BatchNorm>().affine(m[a], m[b], m[c], m[d], rank);
  const Value scaled = conv(m[x], m[y] * unsqueeze(factor, {-1}), m.old(inner)->as<Conv>());
  return scaled + (m.old(z) ? m[z] * factor + offset : offset);
}

}  // namespace

const Rules& simplifying_rules() {
  auto reshaped = [](const Pattern& p) { return Pattern(Reshape::op, {p}); };
  auto transposed = [](const Pattern& p) { return Pattern(Transpose::op, {p}); };
  auto normalised = [](const Pattern& p) { return Pattern(BatchNorm::op, {p, a, b, c, d}); };
  const Pattern convolved = once(inner({Conv::op, {x, y}}));
  // clang-format off
  static const Rules rules = {
      {"nothing",          x,                                 Pattern(0),       is_empty},
      {"double-negation",  -(-x),                             x},
      {"times-one",        x * 1,                             x},
      {"over-one",         x / 1,                             x},
      // Floats are excluded because -0 + 0 is +0, and inf - inf is NaN.
      {"plus-zero",        x + 0,                             x,                on_integers},
      // NOLINTNEXTLINE(misc-redundant-expression)
      {"minus-itself",     x - x,                             Pattern(0),       on_integers},
      {"first-power",      pow(x, 1),                         x},
      {"square",           pow(x, 2),                         x * x},
      // Rounds twice.
      {"cube",             pow(x, 3),                         x * x * x},
      {"reciprocal",       pow(x, -1),                        1 / x,            on_floats},
      {"always",           select(1, x, y),                   x},
      {"never",            select(0, x, y),                   y},
      {"reshape-twice",    reshaped(reshaped(x)),             one_reshape},
      {"transpose-twice",  transposed(inner(transposed(x))),  one_transpose},
      // It is then no product to the precision policy, which would round a table of angles.
      {"outer-product",    Pattern(MatMul::op, {x, y}),       x * y,            has_no_depth},
      {"mean-of-lines",    Pattern(op::mean, {x}),            mean_of_lines,    is_of_an_image},
      {"conv-norm",        normalised(convolved),             fold_batch_norm,  has_constant_weights},
      {"conv-bias-norm",   normalised(once(convolved + z)),   fold_batch_norm,  has_constant_weights},
  };
  // clang-format on
  return rules;
}

}  // namespace graft
