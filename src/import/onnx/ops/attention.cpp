// Attention and rotary embeddings, which exporters keep whole from opset 23.
#include "ops/attention.h"

#include <cmath>

#include "import/onnx/ops/common.h"
#include "ops/contraction.h"
#include "ops/gather.h"
#include "ops/norm.h"
#include "ops/reduce.h"

namespace graft::onnx {
namespace {

/// As [batch, heads, tokens, size], from that or from [batch, tokens, heads * size].
Value split_heads(Call& c, Value x, std::string_view heads_attribute) {
  if (x.rank() == 4) {
    c.ignore(heads_attribute);
    return x;
  }
  if (x.rank() != 3) throw bad_input("it needs 3 or 4 axes, but gets {}", x.type());
  const int64_t heads = c.integer(heads_attribute);
  return swap_axes(reshape(x, {x.dim(0), x.dim(1), heads, floor_div(x.dim(2), heads)}), 1, 2);
}

/// Back to the rank and type of the first input.
Value join_heads(Call& c, Value x) {
  if (c[0].rank() == 3) x = reshape(swap_axes(x, 1, 2), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
  return cast(x, c[0].dtype());
}

/// Both broadcast to the scores.
struct Mask {
  Value keep, bias;

  void restrict_to(Value allowed) { keep = known_scalar(keep) == 1 ? allowed : keep & allowed; }
};

Mask mask_of(Call& c, Value q, Value k) {
  Graph& graph = c.graph();
  Mask mask{scalar(graph, DType::boolean, 1), scalar_like(q, 0)};
  if (c.has(3)) {
    // Keys past the end of a short mask are hidden.
    check::rank_at_least(c[3].type(), 1);
    const bool boolean = c[3].dtype() == DType::boolean;
    const Value given = broadcastable({boolean ? c[3] : cast(c[3], q.dtype()), q}, 1)[0];
    const Shape none(given.shape().size(), 0);
    Shape missing = none;
    if (!c.symbols().equal(k.dim(2), given.dim(-1))) missing.back() = k.dim(2) - given.dim(-1);
    (boolean ? mask.keep : mask.bias) =
        pad(given, scalar_like(given, boolean ? 0 : -HUGE_VAL), none, missing);
  }

  const Value key = iota(graph, k.dim(2));
  Value offset = size_value(graph, c.has(4) ? c[4].dim(2) : 0);
  if (c.has(6)) {
    const Value lengths = along(c[6], 0, 4);
    mask.restrict_to(less(key, lengths));
    offset = lengths - size_value(graph, q.dim(2));
  }
  const Value ahead = key - (positions(q, 2) + offset);
  const int64_t left = c.integer("left_window_size", -1);
  int64_t right = c.integer("right_window_size", -1);
  if (c.flag("is_causal")) right = 0;
  if (left >= 0) mask.restrict_to(less_equal(size_value(graph, -left), ahead));
  if (right >= 0) mask.restrict_to(less_equal(ahead, size_value(graph, right)));
  return mask;
}

Values attend(Call& c) {
  c.ignore("softmax_precision");  // It is at least single.
  const Value q = widened(split_heads(c, c[0], "q_num_heads"));
  const auto with_past = [&](size_t input, size_t past) {
    const Value x = split_heads(c, c[input], "kv_num_heads");
    return c.has(past) ? concat({c[past], x}, 2) : x;
  };
  const Value keys = with_past(1, 4);
  const Value values = with_past(2, 5);
  const auto for_each_query_head = [&](Value x) {
    return repeat_each(cast(x, q.dtype()), 1, floor_div(q.dim(1), x.dim(1)));
  };
  const Value k = for_each_query_head(keys);
  const Value v = for_each_query_head(values);
  const Mask mask = mask_of(c, q, k);
  const double scale = c.real("scale", 1 / std::sqrt(c.symbols().specialise(q.dim(3))));
  const double cap = c.real("softcap", 0);
  const int64_t stage = c.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) throw unsupported(sformat("qk_matmul_output_mode={}", stage));

  // A query that sees no key gives zeros. A causal mask alone leaves each one the first key.
  const auto unless_blind = [&](Value x) {
    if (!c.has(3) && !c.has(6) && c.integer("left_window_size", -1) < 0) return x;
    return select(equal(max(select(mask.keep, mask.bias, -HUGE_VAL), {-1}), -HUGE_VAL), 0, x);
  };
  if (cap <= 0 && !c.wants_output(3)) {
    const Value y = attention(q, k, v, mask.bias, mask.keep, {scale, -HUGE_VAL, 0});
    return {join_heads(c, unless_blind(y)), keys, values};
  }
  const Value scores = matmul(q, swap_axes(k, 2, 3)) * scale;
  const Value capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const Value masked = select(mask.keep, capped, -HUGE_VAL) + mask.bias;
  const Value weights = unless_blind(softmax(masked, -1));
  const Value stages[] = {scores, capped, masked, weights};
  return {join_heads(c, matmul(weights, v)), keys, values, cast(stages[stage], c[0].dtype())};
}

Value rotary_embedding(Call& c) {
  const Value x = widened(split_heads(c, c[0], "num_heads"));
  const int64_t asked = c.integer("rotary_embedding_dim", 0);
  const Size rotated = asked == 0 ? x.dim(3) : asked;
  const Size pairs = floor_div(rotated, 2);
  const auto angles = [&](size_t input) {
    const Value table = c.has(3) ? take(c[input], c[3], 0) : c[input];
    if (table.rank() != 3 || !c.symbols().equal(table.dim(2) * 2, rotated))
      throw bad_input("the cache {} does not rotate {} numbers", c[input].type(), rotated);
    return unsqueeze(cast(table, x.dtype()), {1});
  };
  const Value cos = angles(1);
  const Value sin = angles(2);

  const bool interleaved = c.flag("interleaved");
  const Value a = slice(x, 3, 0, pairs, interleaved ? 2 : 1);
  const Value b = interleaved ? slice(x, 3, 1, pairs, 2) : slice(x, 3, pairs, pairs);
  const int64_t pair_axis = interleaved ? 4 : 3;
  const Value both =
      concat({unsqueeze(cos * a - sin * b, {pair_axis}), unsqueeze(sin * a + cos * b, {pair_axis})},
             pair_axis);
  Value y = reshape(both, joined(dims(x, 0, 3), {rotated}));
  if (rotated != x.dim(3)) y = concat({y, slice(x, 3, rotated, x.dim(3) - rotated)}, 3);
  return join_heads(c, y);
}

constexpr Translator table[] = {
    {"Attention", attend},
    {"RotaryEmbedding", rotary_embedding},
};

}  // namespace

Translators attention_ops() { return table; }

}  // namespace graft::onnx
