// Finds attention by what it computes, however an exporter scaled and masked the scores.
#include <cmath>

#include "ops/attention.h"
#include "ops/check.h"
#include "ops/contraction.h"
#include "ops/movement.h"
#include "ops/norm.h"
#include "transform/raise.h"

namespace graft {
namespace {

using namespace pattern;

/// Takes the scores apart from the outside in. Its values are in the old graph.
class Scores {
 public:
  explicit Scores(const Rebuild& pass) : match_(pass) {}

  /// Exporters regroup the heads to add a mask to them, and then undo that.
  bool read(Value scores, int depth = 0) {
    constexpr int deepest = 5;
    if (depth < deepest && match_.matches(once({Reshape::op, {a}}), scores))
      return read(scores->operands[0], depth + 1);
    if (depth == deepest || !match_.matches(once(a + b), scores)) return read_masked(scores);
    for (int side = 0; side < 2; ++side)
      if (read(scores->operands[side], depth + 1)) {
        biases.emplace_back(scores->operands[1 - side], scores.shape());
        return true;
      }
    return false;
  }

  Value q, k, keep;
  std::vector<std::pair<Value, Shape>> biases;  ///< Each with the shape of the sum that it enters.
  bool inverted = false;                        ///< Whether `keep` marks what is dropped.
  double scale = 1, fill = 0;
  Origins origins;

 private:
  bool read_masked(Value scores) {
    keep = {};
    scale = 1;
    if (match_.matches(once(select(a, b, c)), scores)) {
      inverted = known_scalar(match_.old(b)).has_value();
      const std::optional<double> number = known_scalar(match_.old(inverted ? b : c));
      if (!number) return false;
      fill = *number;
      keep = match_.old(a);
      scores = match_.old(inverted ? c : b);
    }
    scores = unscaled(scores);
    if (!match_.matches(once({MatMul::op, {a, b}}), scores)) return false;
    origins = scores->origins;
    q = unscaled(scores->operands[0]);
    k = unscaled(scores->operands[1]);
    return true;
  }

  /// Moves constant factors into `scale`, which changes the rounding.
  Value unscaled(Value value) {
    const bool divides = value->is(op::div);
    if ((!divides && !value->is(op::mul)) || match_.pass().uses(value) > 1) return value;
    for (int side = divides ? 1 : 0; side < 2; ++side) {
      const Value rest = value->operands[1 - side];
      const double number = known_scalar(value->operands[side]).value_or(0);
      const double combined = divides ? scale / number : scale * number;
      if (!std::isnormal(static_cast<float>(combined)) || rest.shape() != value.shape()) continue;
      scale = combined;
      return unscaled(rest);
    }
    return value;
  }

  Match match_;
};

/// A mask is often stretched to the scores' shape first. The op stretches it at no cost.
Value unstretched(Value mask) { return mask->is(Broadcast::op) ? mask->operands[0] : mask; }

Value raise_attention(const Match& m, bool zero_nan) {
  const Value weights = m.old(inner);
  Scores scores(m.pass());
  if (weights->as<Softmax>().axis != weights.rank() - 1 ||
      m.pass().uses(weights) > (zero_nan ? 3 : 1) || !scores.read(m.old(x)))
    return {};
  const Value q = m.pass()[scores.q];
  const Value k = m.pass()[scores.k];
  Graph& graph = q.graph();
  // A mask that stretches the scores is not attention's.
  if (MatMul::op.infer(graph.symbols(), {}, Types{q.type(), k.type()})[0].shape != weights.shape())
    return {};

  merge_origins(graph.origins, scores.origins);
  Value bias;
  for (const auto& [old, shape] : scores.biases) {
    const Value term = shape == weights.shape()
                           ? unstretched(m.pass()[old])
                           : reshape(broadcast(m.pass()[old], shape), weights.shape());
    bias = bias ? bias + term : term;  // This changes the rounding.
  }
  if (!bias) bias = scalar_like(q, 0);
  Value keep = scores.keep ? unstretched(m.pass()[scores.keep]) : scalar(graph, DType::boolean, 1);
  if (scores.keep && scores.inverted) keep = ~keep;
  return attention(q, swap_axes(k, -1, -2), m[y], bias, keep,
                   {scores.scale, scores.fill, zero_nan ? 1 : 0});
}

}  // namespace

Rules attention_rules() {
  auto times = [](const Pattern& p, const Pattern& q) { return Pattern(MatMul::op, {p, q}); };
  const Pattern weights = inner({Softmax::op, {x}});
  return {
      {"attention", times(weights, y), +[](const Match& m) { return raise_attention(m, false); }},
      {"attention-without-nan", times(once(select(equal(inner, inner) ^ 1, 0, weights)), y),
       +[](const Match& m) { return raise_attention(m, true); }},
  };
}

}  // namespace graft
