#include "ops/paged.h"

#include <cmath>

#include "ops/attention.h"
#include "ops/check.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/serial.h"

namespace graft {
namespace {

void check_axes(std::string_view what, const Type& x, int rank, std::string_view axes) {
  if (x.rank() != rank) throw bad_input("the {} must be {}, not {}", what, axes, x);
}

void check_cache(Symbols& symbols, const Type& cache, const Type& tokens) {
  check_axes("tokens", tokens, 3, "[tokens, heads, size]");
  check_axes("cache", cache, 4, "[blocks, rows, heads, size]");
  if (!is_float(cache.dtype) || !is_float(tokens.dtype)) check::same_dtype(cache, tokens);
  if (!symbols.equal(cache.dim(3), tokens.dim(2)))
    throw bad_input("the heads of the tokens {} and of the cache {} differ in size", tokens, cache);
}

void check_indices(Symbols& symbols, std::string_view what, const Type& x, int rank,
                   const Type& tokens) {
  if (!is_signed_integer(x.dtype) || x.rank() != rank || !symbols.equal(x.dim(0), tokens.dim(0)))
    throw bad_input("the {} must have {} for each of the {} tokens, but is {}", what,
                    rank == 1 ? "a signed integer" : "a row of signed integers", tokens.dim(0), x);
}

struct PagedAttentionOp : PagedAttention {
  static Type infer(Symbols& symbols, const Type& q, const Type& keys, const Type& values,
                    const Type& tables, const Type& lengths, const Type& bias) {
    check::floating(q);
    check_cache(symbols, keys, q);
    check_cache(symbols, values, q);
    for (const int axis : {0, 1, 2})
      if (!symbols.equal(keys.dim(axis), values.dim(axis)))
        throw bad_input("the caches {} and {} differ in shape", keys, values);
    if (symbols.equal(keys.dim(2), 0) || !symbols.equal(floor_mod(q.dim(1), keys.dim(2)), 0))
      throw bad_input("{} heads cannot share {} cached ones evenly", q.dim(1), keys.dim(2));
    check_indices(symbols, "table of blocks", tables, 2, q);
    check_indices(symbols, "list of lengths", lengths, 1, q);
    check::same_dtype(q, bias);
    check::stretches_to(symbols, bias, {q.dim(0), q.dim(1), tables.dim(1) * keys.dim(1)});
    return {q.dtype, q.shape};
  }

  Value decompose(Value q, Value keys, Value values, Value tables, Value lengths,
                  Value bias) const {
    Graph& graph = q.graph();
    const Size &tokens = q.dim(0), &size = q.dim(2), &heads = keys.dim(2);
    const Size group = floor_div(q.dim(1), heads), positions = tables.dim(1) * keys.dim(1);
    const Value length = reshape(cast(lengths, DType::i64), {tokens, 1});
    const Value starts = iota(graph, tables.dim(1)) * sizes(graph, {keys.dim(1)}, {});
    const Value blocks = select(less(starts, length), tables, 0);
    const Value live = reshape(less(iota(graph, positions), length), {tokens, 1, 1, positions});
    auto sequences = [&](Value cache) {
      const Value taken = cast(take(cache, blocks, 0), q.dtype());
      return swap_axes(reshape(taken, {tokens, positions, heads, size}), 1, 2);
    };
    if (known_scalar(bias) == 0) {
      bias = scalar_like(q, 0);
    } else {
      bias = broadcast(bias, {tokens, q.dim(1), positions});
      bias = select(live, reshape(bias, {tokens, heads, group, positions}), 0);
    }
    // The heads that share a cached one are the queries of one attention. A weight of 0 would not
    // cancel a stale NaN, so values are masked as well as scores.
    const Value mixed = attention(reshape(q, {tokens, heads, group, size}), sequences(keys),
                                  select(swap_axes(live, 2, 3), sequences(values), 0), bias, live,
                                  {.scale = scale, .fill = -HUGE_VAL, .zero_nan = 0});
    return select(less(0, unsqueeze(length, {2})), reshape(mixed, q.shape()), 0);
  }
};

struct PagedWriteOp : PagedWrite {
  static Type infer(Symbols& symbols, const Type& cache, const Type& rows, const Type& slots) {
    check_cache(symbols, cache, rows);
    if (!symbols.equal(cache.dim(2), rows.dim(1)))
      throw bad_input("the tokens {} and the cache {} differ in their heads", rows, cache);
    check_indices(symbols, "list of slots", slots, 1, rows);
    return {cache.dtype, cache.shape};
  }

  /// A scatter cannot skip, and a spare slot to write to would take a copy of the cache. So a
  /// skipped token repeats the last real one; or, if there is none, writes slot 0 back.
  static Value decompose(Value cache, Value rows, Value slots) {
    Graph& graph = cache.graph();
    if (graph.symbols().equal(rows.type().count(), 0)) return cache;
    const Value flat = reshape(cache, {cache.dim(0) * cache.dim(1), cache.dim(2), cache.dim(3)});
    const Value token = iota(graph, rows.dim(0)), skipped = less(slots, 0);
    const Value last = max(select(skipped, -1, token), {0});
    const Value source = select(skipped, maximum(last, 0), token);
    const Value written =
        select(less(last, 0), slice(flat, 0, 0, 1), cast(take(rows, source, 0), cache.dtype()));
    const Value targets = unsqueeze(maximum(take(slots, source, 0), 0), {1, 2});
    return reshape(scatter(flat, targets, written, 0), cache.shape());
  }
};

}  // namespace

const Op PagedAttention::op = [] {
  OpTraits op = define<PagedAttentionOp>("paged_attention", Op::Kind::composite, "scale");
  op.stored_operands = {1, 2};
  return op;
}();

const Op PagedWrite::op = [] {
  OpTraits op = define<PagedWriteOp>("paged_write", Op::Kind::composite);
  op.stored_operands = {0};
  op.is_update = true;
  return op;
}();

Value paged_attention(Value q, Value keys, Value values, Value tables, Value lengths, Value bias,
                      double scale) {
  return apply_op(PagedAttention::op, {q, keys, values, tables, lengths, bias}, {scale});
}

Value paged_write(Value cache, Value rows, Value slots) {
  return apply_op(PagedWrite::op, {cache, rows, slots});
}

}  // namespace graft
