// Linear attention: a loop over the tokens, which carries a matrix for each head.
#include "import/onnx/ops/common.h"
#include "import/onnx/ops/control.h"
#include "import/onnx/ops/heads.h"
#include "import/onnx/ops/sequence.h"
#include "ops/contraction.h"
#include "ops/gather.h"

namespace graft::onnx {
namespace {

/// As [batch, heads, tokens, size] in f32, with each of the `given` heads repeated to fill `heads`.
Variable emit_heads(Expansion& e, Variable packed, int64_t given, int64_t heads) {
  if (packed == absent) return absent;
  return e.emit({packed}, [=](Call& c) {
    const Value x = cast(c[0], DType::f32);
    if (x.rank() == 3 && c.symbols().equal(x.dim(2), 1)) return split_heads(x, 1);
    return repeat_each(split_heads(x, given), 1, heads / given);
  });
}

/// Given the past state if there is one, the keys and the values.
Item first_state(Call& c) {
  const Shape shape = {c[2].dim(0), c[2].dim(1), c[1].dim(3), c[2].dim(3)};
  return broadcast(c.has(0) ? cast(c[0], DType::f32) : scalar_like(c[1], 0), shape);
}

/// Given the token's number, the state, the keys and the values, and any decays and rates.
Item next_state(Call& c) {
  const auto row = [&](size_t input) { return take(c[input], reshape(c[0], {1}), 2); };
  const Value state = c.has(4) ? c[1] * exp(swap_axes(row(4), 2, 3)) : c[1];
  const Value update = c.has(5) ? row(5) * (row(3) - matmul(row(2), state)) : row(3);
  return state + swap_axes(row(2), 2, 3) * update;
}

/// Stacks what the loop collected along the second axis, given it, an empty stack, and a tensor of
/// the right type.
Variable emit_stack(Expansion& e, Variable sequence, Variable like, Variable typed,
                    Shape element(Value like)) {
  const Variable stack = e.emit({sequence, like}, [=](Call& c) {
    return stacked(c, c.item(0), broadcast(scalar_like(c[1], 0), joined({0}, element(c[1]))));
  });
  return e.emit({stack, typed}, [](Call& c) { return cast(swap_axes(c[0], 0, 1), c[1].dtype()); });
}

Variables linear_attention(Expansion& e) {
  Variables in = e.node.inputs;
  in.resize(6, absent);
  const auto [query, key, value, past, decay, rate] =
      std::array{in[0], in[1], in[2], in[3], in[4], in[5]};
  const int64_t query_heads = e.integer("q_num_heads"), key_heads = e.integer("kv_num_heads");
  const int64_t heads = e.integer("v_num_heads", 0) != 0 ? e.integer("v_num_heads") : key_heads;
  const int64_t result_heads = std::max(query_heads, heads);
  if (std::min({query_heads, key_heads, heads}) < 1 || heads % key_heads != 0 ||
      result_heads % query_heads != 0 || result_heads % heads != 0)
    throw malformed(bad_input("{} query, {} key and {} value heads do not go together", query_heads,
                              key_heads, heads));
  const std::string_view rule =
      e.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  if (query == absent || key == absent || value == absent ||
      rule.starts_with("gated") != (decay != absent) || rule.ends_with("delta") != (rate != absent))
    throw malformed(bad_input("its inputs do not suit the rule '{}'", rule));
  const double scale = e.real("scale", 0);
  e.ignore("chunk_size");

  const Variable queries = emit_heads(e, query, query_heads, result_heads);
  const Variable keys = emit_heads(e, key, key_heads, heads);
  const Variable values = emit_heads(e, value, heads, heads);
  const Variable decays = emit_heads(e, decay, heads, heads);
  const Variable rates = emit_heads(e, rate, heads, heads);
  const auto read = [=](Call& c) {
    const Value row = take(c[2], reshape(c[0], {1}), 2) * (scale != 0 ? scale : usual_scale(c[2]));
    return squeeze(join_heads(matmul(row, repeat_each(c[1], 1, result_heads / heads))), {1});
  };
  const Variable tokens =
      e.emit({keys}, [](Call& c) { return size_value(c.graph(), c[0].dim(2)); });
  const bool keeps_states = e.wants_output(2);
  const Variables ends = repeat(
      e, tokens, {{e.emit({past, keys, values}, first_state)}}, keeps_states ? 2 : 1,
      [&](Variable token, const Variables& now) {
        const Variable state = e.emit({token, now[0], keys, values, decays, rates}, next_state);
        return Round{{state}, {e.emit({token, state, queries}, read), state}};
      });

  const Variable typed = past != absent ? past : query;
  const Variable spread =
      e.emit({ends[0]}, [=](Call& c) { return repeat_each(c[0], 1, result_heads / heads); });
  Variables results = {emit_stack(e, ends[1], spread, query,
                                  [](Value state) {
                                    return Shape{state.dim(0), state.dim(1) * state.dim(3)};
                                  }),
                       e.emit({ends[0], typed}, [](Call& c) { return cast(c[0], c[1].dtype()); })};
  if (keeps_states)
    results.push_back(
        emit_stack(e, ends[2], ends[0], typed, [](Value state) { return state.shape(); }));
  return results;
}

constexpr Translator table[] = {
    {"LinearAttention", linear_attention},
};

}  // namespace

Translators linear_attention_ops() { return table; }

}  // namespace graft::onnx
