// Attention and rotary embeddings, which exporters keep whole from opset 23.
#include <cmath>

#include "import/onnx/lower.h"
#include "import/onnx/ops/common.h"
#include "import/onnx/ops/heads.h"
#include "import/onnx/tensors.h"
#include "ops/contraction.h"
#include "ops/gather.h"
#include "ops/norm.h"
#include "ops/reduce.h"

namespace graft::onnx {
namespace {

/// With heads of their own, from that or from [batch, tokens, heads * size].
Value heads_of(Call& c, Value x, std::string_view heads_attribute) {
  c.ignore(heads_attribute);
  return x.rank() == 4 ? x : split_heads(x, c.integer(heads_attribute));
}

/// Back to the rank and type of the first input.
Value like_first(Call& c, Value x) {
  return cast(c[0].rank() == 3 ? join_heads(x) : x, c[0].dtype());
}

Mask mask_of(Call& c, Value q, Value k) {
  Graph& graph = c.graph();
  Mask mask(q);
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
  const Value q = heads_of(c, c[0], "q_num_heads");
  const auto with_past = [&](size_t input, size_t past) {
    const Value x = heads_of(c, c[input], "kv_num_heads");
    return c.has(past) ? concat({c[past], x}, 2) : x;
  };
  const Value keys = with_past(1, 4);
  const Value values = with_past(2, 5);
  const Mask mask = mask_of(c, q, keys);
  const Scoring how{c.real("scale", usual_scale(q)), c.real("softcap", 0)};
  const int64_t stage = c.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) throw unsupported(sformat("qk_matmul_output_mode={}", stage));

  // A query that sees no key gives zeros. A causal mask alone leaves each one the first key.
  const auto unless_blind = [&](Value x) {
    if (!c.has(3) && !c.has(6) && c.integer("left_window_size", -1) < 0) return x;
    return select(equal(max(select(mask.keep, mask.bias, -HUGE_VAL), {-1}), -HUGE_VAL), 0, x);
  };
  const Attended steps = attended(q, keys, values, mask, how);
  const Value stages[] = {steps.scores, steps.capped, steps.masked, unless_blind(steps.weights)};
  return {like_first(c, unless_blind(steps.result)), keys, values,
          cast(stages[stage], c[0].dtype())};
}

/// Subgraphs may change the scores and the weights. Where they leave attention, it is raised again.
Variables flexible_attention(Expansion& e) {
  const Variables in = e.node.inputs;
  if (in.size() != 3) throw malformed(bad_input("it needs 3 inputs, but has {}", in.size()));
  const auto scale = e.has("scale") ? std::optional(e.real("scale")) : std::nullopt;
  const int64_t precision = e.integer("softmax_precision", 0);
  const auto modified = [&](std::string_view attribute, Variable x) {
    const Variables results =
        e.has(attribute) ? e.inlined(e.subgraph(attribute), {x}) : Variables{x};
    if (results.size() != 1) throw malformed(bad_input("'{}' must have one output", attribute));
    return results[0];
  };

  const Variable scores = e.emit({in[0], in[1]}, [=](Call& c) {
    const Value q = widened(c[0]);
    const Value products = matmul(q, swap_axes(shared_with(q, c[1]), 2, 3));
    return cast(products * (scale ? *scale : usual_scale(q)),
                precision != 0 ? dtype_of(precision) : q.dtype());
  });
  const Variable weights =
      e.emit({modified("score_mod", scores)}, [](Call& c) { return softmax(c[0], -1); });
  return {e.emit({modified("prob_mod", weights), in[2]}, [](Call& c) {
    return cast(matmul(widened(c[0]), shared_with(widened(c[0]), c[1])), c[1].dtype());
  })};
}

Value rotary_embedding(Call& c) {
  const Value x = widened(heads_of(c, c[0], "num_heads"));
  const int64_t asked = c.integer("rotary_embedding_dim", 0);
  const Size rotated = asked == 0 ? x.dim(3) : asked;
  const auto angles = [&](size_t input) {
    const Value table = c.has(3) ? take(c[input], c[3], 0) : c[input];
    if (table.rank() != 3 || !c.symbols().equal(table.dim(2) * 2, rotated))
      throw bad_input("the cache {} does not rotate {} numbers", c[input].type(), rotated);
    return table;
  };
  return like_first(c, rotate(x, angles(1), angles(2), c.flag("interleaved")));
}

constexpr Translator table[] = {
    {"Attention", attend},
    {"RotaryEmbedding", rotary_embedding},
    {"ai.onnx.preview.FlexAttention", flexible_attention},
};

}  // namespace

Translators attention_ops() { return table; }

}  // namespace graft::onnx
