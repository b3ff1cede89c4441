// Attention over a paged cache, and writing to one. They compute in f32.
#include "ops/paged.h"

#include <algorithm>

#include "codegen/scalars.h"
#include "codegen/simd/anchors.h"
#include "codegen/simd/emitter.h"
#include "ops/check.h"

namespace graft::simd {
namespace {

constexpr std::string_view attention_pattern =
#include "paged_attention.c.inc"
    ;
constexpr std::string_view write_pattern =
#include "paged_write.c.inc"
    ;

constexpr int64_t largest_head = 1024;
/// So many rows make fetching their keys a twentieth of the work.
constexpr int64_t task_rows = 96;

bool is_attention(const Node& node) {
  if (!node.is(PagedAttention::op) || has_doubles(node)) return false;
  const Size& size = node.type().dim(2);
  return size.is_constant() && size.constant() >= 1 && size.constant() <= largest_head;
}

std::string start_of(Emitter& out, Value cache) {
  return out.pointer(out.address(cache, Index(4, 0)));
}

Recipe generate_attention(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const Value q = node.operands[0], keys = node.operands[1], tables = node.operands[3];
  const Size positions = tables.dim(1) * keys.dim(1);
  const Size token = Size::index("token", q.dim(0)), head = Size::index("head", q.dim(1));
  const Size column = Size::index("column", q.dim(2)), key = Size::index("key", positions);
  const Size entry = Size::index("entry", tables.dim(1));

  Emitter out(region, target, {token, head, column});
  const auto number_at = [&](Value x, const Index& index) {
    return out.fragment([&] { out.line("return {}[0];", out.at(x, index)); });
  };
  const auto vector_at = [&](Value x, const Index& index) {
    return out.fragment([&] {
      out.across({index.back(), "active"},
                 [&] { out.line("return {};", out.at(x, broadcast_index(x.shape(), index))); });
    });
  };
  const auto cached = [&](Value cache) {
    const std::string stored = sformat("gk_load_{}({} + place + part * LANES, ACTIVE(part))",
                                       stored_type(cache.dtype()), start_of(out, cache));
    return sformat("return {};", from_stored(cache.dtype(), stored));
  };
  const std::string block = out.fragment([&] {
    const Size safe = out.checked(node, out.at(tables, {token, entry}), keys.dim(0));
    out.line("return {};", out.integer(safe));
  });

  const int64_t size = q.dim(2).constant(), padded = round_up(size, target.lanes);
  const int64_t vectors = target.registers >= 32 ? 4 : 2, held = vectors * target.lanes;
  const int64_t row_bytes = 4 * (2 * padded + held + 2 * int64_t{target.lanes}) + 256;
  const int64_t scratch_bytes = 8 * padded * held + task_rows * row_bytes;
  const Holes holes = {
      {"vectors", vectors},
      {"tile_rows", std::clamp<int64_t>((target.registers - vectors - 1) / vectors, 1, 6)},
      {"task_rows", task_rows},
      {"scratch_bytes", scratch_bytes},
      {"size", size},
      {"tokens", out.invariant(q.dim(0))},
      {"group", out.invariant(floor_div(q.dim(1), keys.dim(2)))},
      {"cached_heads", out.invariant(keys.dim(2))},
      {"block_rows", out.invariant(keys.dim(1))},
      {"positions", out.invariant(positions)},
      {"scale", literal(tensor_of(DType::f32, {}, {node.as<PagedAttention>().scale}))},
      {"length", number_at(node.operands[4], {token})},
      {"entry", number_at(tables, {token, entry})},
      {"block", block},
      {"query", vector_at(q, {token, head, column})},
      {"bias", vector_at(node.operands[5], {token, head, key})},
      {"key", cached(keys)},
      {"value", cached(node.operands[2])},
      {"epilogue", out.epilogue({column, "active"}, "row->sums[part] * share")}};
  const Size tasks = ceil_div(q.dim(0) * q.dim(1), task_rows * target.workers) * target.workers;
  return out.finish(attention_pattern, holes, tasks, scratch_bytes);
}

bool is_write(const Node& node) { return node.is(PagedWrite::op) && !has_doubles(node); }

Recipe generate_write(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const Value cache = node.operands[0], rows = node.operands[1];
  const Index at = {Size::index("token", rows.dim(0)), Size::index("head", rows.dim(1)),
                    Size::index("column", rows.dim(2))};

  Emitter out(region, target, Index(4, 0));
  Size slot;
  const std::string find_slot = out.fragment([&] {
    const std::string given = out.at(node.operands[2], {at[0]});
    out.line("if ({}[0] < 0) continue;", given);
    slot = out.checked(node, given, cache.dim(0) * cache.dim(1));
  });
  const std::string write = out.fragment([&] {
    out.across({at[2], "active"}, [&] {
      const std::string row = to_stored(cache.dtype(), out.at(rows, at));
      const Size offset = (slot * rows.dim(1) + at[1]) * rows.dim(2) + at[2];
      out.line("gk_store_{}({}, {}, active);", stored_type(cache.dtype()),
               out.pointer({node, offset}), row);
    });
  });
  return out.finish(write_pattern,
                    {{"fresh", out.pointer({node, 0})},
                     {"old", start_of(out, cache)},
                     {"bytes", out.invariant(cache.type().bytes())},
                     {"tokens", out.invariant(rows.dim(0))},
                     {"heads", out.invariant(rows.dim(1))},
                     {"size", out.invariant(rows.dim(2))},
                     {"find_slot", find_slot},
                     {"write", write}},
                    1);
}

}  // namespace

const Anchor paged_attention_anchor = {is_attention, any_views, generate_attention};
const Anchor paged_write_anchor = {is_write, any_views, generate_write};

}  // namespace graft::simd
