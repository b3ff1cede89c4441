// ONNX Runtime's own attention ops.
#include <cmath>

#include "import/onnx/ops/common.h"
#include "import/onnx/ops/heads.h"
#include "import/onnx/ops/quantised.h"
#include "ops/contraction.h"
#include "ops/gather.h"

namespace graft::onnx {
namespace {

/// Refuses a setting other than the usual one.
void expect(Call& c, std::string_view attribute, int64_t usual) {
  if (c.integer(attribute, usual) != usual)
    throw unsupported(sformat("{}={}", attribute, c.integer(attribute)));
}

double scale_of(Call& c, Value queries) {
  return c.real("scale", 0) != 0 ? c.real("scale") : usual_scale(queries);
}

/// Cuts the last axis into parts of these widths.
Values parts_of(Value x, const Shape& widths) {
  Values parts;
  Size start = 0;
  for (const Size& width : widths) {
    parts.push_back(slice(x, -1, start, width));
    start = start + width;
  }
  return parts;
}

/// Which keys a padding mask shows: it holds their number for each sequence, or their ends and then
/// their starts, or a flag for each key, or one for each query and key.
Value visible_keys(Value mask, Value keys) {
  if (mask.rank() == 2) return unsqueeze(less(0, mask), {1, 2});
  if (mask.rank() == 3) return unsqueeze(less(0, mask), {1});
  Symbols& symbols = mask.graph().symbols();
  const Size& batch = keys.dim(0);
  if (mask.rank() != 1 ||
      !(symbols.equal(mask.dim(0), batch) || symbols.equal(mask.dim(0), batch * 2)))
    throw unsupported(sformat("the mask {}", mask.type()));
  const auto limits = [&](const Size& first) {
    return along(cast(slice(mask, 0, first, batch), DType::i64), 0, 4);
  };
  const Value key = iota(mask.graph(), keys.dim(2));
  const Value before_end = less(key, limits(0));
  return symbols.equal(mask.dim(0), batch) ? before_end
                                           : before_end & less_equal(limits(batch), key);
}

/// Attention with the masks that the older ops share. The queries are the newest tokens.
Value masked_attention(Call& c, Value q, Value k, Value v, size_t padding, Value bias) {
  Mask mask(q);
  // It must stay finite, or a query that sees no key would give NaN.
  const double lowest = q.dtype() == DType::f16 ? -65504 : -3e38;
  const double hidden = std::max<double>(c.real("mask_filter_value", -10000), lowest);
  if (c.has(padding)) mask.add(select(visible_keys(c[padding], k), scalar_like(q, 0), hidden));
  if (bias) mask.add(bias);
  if (c.flag("unidirectional"))
    mask.restrict_to(less_equal(iota(c.graph(), k.dim(2)),
                                positions(q, 2) + size_value(c.graph(), k.dim(2) - q.dim(2))));
  return join_heads(attended(q, k, v, mask, {scale_of(c, q)}).result);
}

/// `projected` holds the queries, keys and values side by side. The past stacks the last two.
Values self_attention(Call& c, Value projected, DType dtype, size_t padding, size_t past,
                      Value bias) {
  expect(c, "do_rotary", 0);
  expect(c, "past_present_share_buffer", 0);
  c.ignore("rotary_embedding_dim");
  const Shape widths = c.has("qkv_hidden_sizes") ? shape_of(c.integers("qkv_hidden_sizes"))
                                                 : Shape(3, floor_div(projected.dim(-1), 3));
  check_length("qkv_hidden_sizes", widths, 3);
  Values x = parts_of(projected, widths);
  for (Value& part : x) part = split_heads(part, c.integer("num_heads"));
  for (int64_t i = 0; i < 2 && c.has(past); ++i)
    x[i + 1] =
        concat({squeeze(slice(cast(c[past], projected.dtype()), 0, i, 1), {0}), x[i + 1]}, 2);
  const Value y = cast(masked_attention(c, x[0], x[1], x[2], padding, bias), dtype);
  if (!c.wants_output(1)) return {y};
  return {y, cast(concat({unsqueeze(x[1], {0}), unsqueeze(x[2], {0})}, 0), dtype)};
}

Values projecting_attention(Call& c) {
  Value projected = matmul(c[0], c[1]);
  if (c.has(2)) projected = projected + c[2];
  return self_attention(c, projected, c[0].dtype(), 3, 4, c.has(5) ? c[5] : Value());
}

Values quantised_attention(Call& c) {
  const Value sums = real_product(quantised_input(c, 0, 3, 6), quantised_input(c, 1, 4, 7));
  return self_attention(c, sums + widened(c[2]), c[2].dtype(), 5, 8, {});
}

Values multi_head_attention(Call& c) {
  const int64_t heads = c.integer("num_heads");
  Values x;
  Size biased = 0;
  for (size_t i = 0; i < 3; ++i) {
    // Keys and values that already have their heads also have their bias.
    const Value given = c[i];
    if (i > 0 && given.rank() == 4) {
      x.push_back(given);
      continue;
    }
    check::rank_at_least(given.type(), 3);
    x.push_back(
        split_heads(c.has(3) ? given + slice(c[3], 0, biased, given.dim(2)) : given, heads));
    biased = biased + given.dim(2);
    if (i > 0 && c.has(i + 5)) x[i] = concat({c[i + 5], x[i]}, 2);
  }
  return {masked_attention(c, x[0], x[1], x[2], 4, c.has(5) ? c[5] : Value()), x[1], x[2]};
}

/// Each sequence's tokens go after its own past, in a cache with room for the longest.
Value cached(Call& c, size_t past, Value fresh, Value past_lengths, const Size& room) {
  const Value slot = reshape(iota(c.graph(), room), {1, 1, room, 1});
  const Value token = slot - past_lengths;
  const Value last = size_value(c.graph(), fresh.dim(2) - 1);
  const Value added =
      select(less_equal(token, last), gather(fresh, minimum(maximum(token, 0), last), 2), 0);
  if (!c.has(past)) return added;
  return select(less(token, 0), with_length(cast(c[past], fresh.dtype()), 2, room, 0), added);
}

/// An attention sink takes its share of the weights, as a further key would whose value is 0.
void add_sink(Value score, Value& keys, Value& values, Mask& mask) {
  const Size count = keys.dim(2);
  const auto lengthened = [&](Value x, double fill) {
    Shape shape = x.rank() > 0 ? x.shape() : Shape{1};
    shape.back() = count;
    return with_length(broadcast(x, shape), -1, count + 1, fill);
  };
  const Value is_sink = equal(iota(keys.graph(), count + 1), size_value(keys.graph(), count));
  mask.bias = select(is_sink, score, lengthened(mask.bias, 0));
  mask.keep = lengthened(mask.keep, 1);
  for (Value* x : {&keys, &values}) *x = with_length(*x, 2, count + 1, 0);
}

Values group_query_attention(Call& c) {
  expect(c, "causal", 1);
  expect(c, "qk_output", 0);
  const int64_t heads = c.integer("num_heads"), shared_heads = c.integer("kv_num_heads");
  check::rank_at_least(c[0].type(), 3);
  const Size size = floor_div(c[0].dim(2), Size(heads) + Size(shared_heads) * 2);
  Values x = c.has(1) ? Values{c[0], c[1], c[2]}
                      : parts_of(c[0], {size * heads, size * shared_heads, size * shared_heads});
  for (size_t i = 0; i < 3; ++i) x[i] = split_heads(x[i], i == 0 ? heads : shared_heads);
  const Size batch = x[0].dim(0), tokens = x[0].dim(2), longest = c.size(6);

  // The sequences of a first prompt are padded on the right.
  const Value lengths = reshape(cast(c[5], DType::i64), {batch, 1, 1, 1}) + 1;
  const Value past_lengths = c.symbols().equal(tokens, longest)
                                 ? size_value(c.graph(), 0)
                                 : lengths - size_value(c.graph(), tokens);
  const Value place = reshape(iota(c.graph(), tokens), {1, 1, tokens, 1}) + past_lengths;
  const bool interleaved = c.flag("rotary_interleaved");
  for (const size_t input : {7, 8, 9}) c.ignore(input);
  for (size_t i = 0; i < 2 && c.flag("do_rotary"); ++i) {
    const Value at = c.has(9) ? c[9] : squeeze(place, {1, 3});
    x[i] = rotate(x[i], take(c[7], at, 0), take(c[8], at, 0), interleaved);
  }
  const Size room = c.has(3) && c[3].rank() == 4 ? c.symbols().max(longest, c[3].dim(2)) : longest;
  const Value all_keys = cached(c, 3, x[1], past_lengths, room);
  const Value all_values = cached(c, 4, x[2], past_lengths, room);

  Value keys = slice(all_keys, 2, 0, longest), values = slice(all_values, 2, 0, longest);
  const Value key = iota(c.graph(), longest);
  Mask mask(x[0]);
  mask.restrict_to(less_equal(key, place));
  if (const int64_t window = c.integer("local_window_size", -1); window >= 0)
    mask.restrict_to(less(place - key, size_value(c.graph(), window)));
  if (c.has(10)) mask.add(slice(c[10], -1, 0, longest));
  if (c.integer("smooth_softmax", 0) == 1 || c.has(11))
    add_sink(c.has(11) ? along(cast(c[11], keys.dtype()), 1, 4) : scalar_like(keys, 0), keys,
             values, mask);
  const Value y =
      attended(x[0], keys, values, mask, {scale_of(c, x[0]), c.real("softcap", 0)}).result;
  return {join_heads(y), all_keys, all_values};
}

Value rotary_embedding(Call& c) {
  expect(c, "is_packed_batching", 0);
  if (c.real("scale", 1) != 1) throw unsupported("a scale");
  if (c[2].rank() != 2) throw bad_input("the cache needs 2 axes, but is {}", c[2].type());
  Value x = widened(c[0]);
  const int64_t heads = c.integer("num_heads", 0), turned = c.integer("rotary_embedding_dim", 0);
  const Size pairs = turned != 0 ? turned / 2 : c[2].dim(1);
  if (x.rank() == 3) x = split_heads(x, heads != 0 ? heads : floor_div(x.dim(2), pairs * 2));
  if (x.rank() != 4) throw bad_input("it needs 3 or 4 axes, but gets {}", x.type());
  // A lone position is that of the first token.
  const Value at =
      c[1].rank() == 2 ? c[1] : unsqueeze(iota(c.graph(), x.dim(2)), {0}) + c.scalar(1);
  const auto angles = [&](size_t input) { return take(slice(c[input], 1, 0, pairs), at, 0); };
  const Value y = rotate(x, angles(2), angles(3), c.flag("interleaved"));
  return cast(c[0].rank() == 3 ? join_heads(y) : y, c[0].dtype());
}

constexpr Translator table[] = {
    {"com.microsoft.Attention", projecting_attention},
    {"com.microsoft.GroupQueryAttention", group_query_attention},
    {"com.microsoft.MultiHeadAttention", multi_head_attention},
    {"com.microsoft.QAttention", quantised_attention},
    {"com.microsoft.RotaryEmbedding", rotary_embedding},
};

}  // namespace

Translators microsoft_attention_ops() { return table; }

}  // namespace graft::onnx
