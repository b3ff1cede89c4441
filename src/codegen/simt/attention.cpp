// Attention, plain or over a paged cache, for heads of a fixed size. It computes in f32.
#include "ops/attention.h"

#include "codegen/scalars.h"
#include "codegen/simt/anchors.h"
#include "codegen/simt/emitter.h"
#include "ops/check.h"
#include "ops/paged.h"

namespace graft::simt {
namespace {

constexpr std::string_view pattern =
#include "group_attention.c.inc"
    ;

constexpr int64_t part_rows = 4;

/// The queries in a group, and the keys that it takes at once.
struct Blocks {
  int64_t queries, keys;

  int64_t bytes(int64_t depth, int64_t width) const {
    const int64_t wide = round_up(width, part_rows), pitch = std::max(depth, wide) + 1;
    return 4 * (queries * (depth + wide + keys + 4) + keys * pitch);
  }
};

/// Whether the smallest blocks fit in any device's local memory. Larger heads are decomposed.
bool has_small_heads(const Node& node) {
  const Size &depth = node.operands[0].dim(-1), &width = node.type().dim(-1);
  const Blocks smallest{longest_run(least_local_bytes), part_rows};
  return !has_doubles(node) && is_static({depth, width}) && depth != 0 && width != 0 &&
         smallest.bytes(depth.constant(), width.constant()) <= least_local_bytes;
}

/// The template's variables.
struct Heads {
  Heads(const Node& node, const Size& count, const Size& queries, const Size& keys)
      : count(count),
        queries(queries),
        depth(node.operands[0].dim(-1).constant()),
        width(node.type().dim(-1).constant()),
        head(Size::index("head", count)),
        query(Size::index("query", queries)),
        key(Size::index("key", keys)),
        d(Size::index("d", depth)),
        column(Size::index("column", width)) {}

  Recipe finish(Emitter& out, Holes holes, const Target& target) const {
    // Few heads are cut finely, so that every unit gets some groups.
    const Size groups = count * ceil_div(queries, 32);
    const bool are_few =
        target.in_lockstep && groups.is_constant() && groups.constant() < target.units;
    Blocks blocks{std::max<int64_t>(covering(queries, are_few ? 8 : 32), target.run),
                  are_few ? 128 : 64};
    while (blocks.bytes(depth, width) > target.local_bytes)
      ((blocks.keys < blocks.queries && blocks.queries > target.run) || blocks.keys == part_rows
           ? blocks.queries
           : blocks.keys) /= 2;
    holes.insert({{"vectors", blocks.queries / target.run},
                  {"block", blocks.keys},
                  {"part_rows", part_rows},
                  {"depth", depth},
                  {"width", width},
                  {"queries", out.invariant(queries)},
                  {"epilogue", out.fragment([&] { out.epilogue("mixed"); })}});
    return out.finish(pattern, std::move(holes), count * ceil_div(queries, blocks.queries),
                      target.partners());
  }

  Size count, queries;
  int64_t depth, width;
  Size head, query, key, d, column;
};

std::string as_f32(double number) { return literal(tensor_of(DType::f32, {}, {number})); }

Recipe generate_plain(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const auto how = node.as<Attention>();
  const Shape shape(node.type().shape.begin(), node.type().shape.end() - 2);
  const Size& keys = node.operands[1].dim(-2);
  const Heads h(node, product(shape), node.type().dim(-2), keys);
  const auto at = [&](const Size& row, const Size& place) {
    Index index = unflatten(h.head, shape);
    index.insert(index.end(), {row, place});
    return index;
  };

  Emitter out(region, at(h.query, h.column));
  const std::string mask = out.fragment([&] {
    const auto read = [&](Value x) {
      return out.at(x, broadcast_index(x.shape(), at(h.query, h.key)));
    };
    const std::string bias = read(node.operands[3]), keep = read(node.operands[4]);
    out.line("return ({} ? score * {} : {}) + {};", keep, as_f32(how.scale), as_f32(how.fill),
             bias);
  });
  return h.finish(out,
                  {{"keys", sformat("return {};", out.invariant(keys))},
                   {"query", out.giving(node.operands[0], at(h.query, h.d))},
                   {"key", out.giving(node.operands[1], at(h.key, h.d))},
                   {"value", out.giving(node.operands[2], at(h.key, h.column))},
                   {"mask", mask},
                   {"zero_nan", how.zero_nan}},
                  target);
}

/// A head is one token's cached head, and its queries are the heads that share that one.
Recipe generate_paged(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const Value q = node.operands[0], keys = node.operands[1], tables = node.operands[3];
  const Size &cached_heads = keys.dim(2), positions = tables.dim(1) * keys.dim(1);
  const Heads h(node, q.dim(0) * cached_heads, floor_div(q.dim(1), cached_heads), positions);
  const Index own = unflatten(h.head, Shape{q.dim(0), cached_heads});
  const Index place = unflatten(h.key, Shape{tables.dim(1), keys.dim(1)});
  const Size &token = own[0], head = own[1] * h.queries + h.query;

  Emitter out(region, {token, head, h.column});
  const auto cached = [&](Value cache, const Size& column) {
    return out.fragment([&] {
      const Size block = out.checked(node, out.at(tables, {token, place[0]}), keys.dim(0));
      out.line("return {};", out.at(cache, {block, place[1], own[1], column}));
    });
  };
  const std::string length = out.fragment([&] {
    out.line("return gk_least({}, {});", out.at(node.operands[4], {token}),
             out.invariant(positions));
  });
  const std::string mask = out.fragment([&] {
    const Value bias = node.operands[5];
    out.line("return score * {} + {};", as_f32(node.as<PagedAttention>().scale),
             out.at(bias, broadcast_index(bias.shape(), {token, head, h.key})));
  });
  return h.finish(out,
                  {{"keys", length},
                   {"query", out.giving(q, {token, head, h.d})},
                   {"key", cached(keys, h.d)},
                   {"value", cached(node.operands[2], h.column)},
                   {"mask", mask},
                   {"zero_nan", 0}},
                  target);
}

template <const Op& op>
bool is_usual(const Node& node) {
  return node.is(op) && has_small_heads(node);
}

}  // namespace

const Anchor attention_anchor = {is_usual<Attention::op>, any_views, generate_plain};
const Anchor paged_attention_anchor = {is_usual<PagedAttention::op>, any_views, generate_paged};

}  // namespace graft::simt
