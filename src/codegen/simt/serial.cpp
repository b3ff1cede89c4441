// Scan, sort, scatter and writing to a paged cache: each works through the lines of a tensor.
#include "ops/serial.h"

#include "codegen/lines.h"
#include "codegen/scalars.h"
#include "codegen/simt/anchors.h"
#include "codegen/simt/emitter.h"
#include "ops/check.h"
#include "ops/elementwise.h"
#include "ops/paged.h"
#include "ops/reduce.h"

namespace graft::simt {
namespace {

constexpr std::string_view scan_pattern =
#include "group_scan.c.inc"
    ;
constexpr std::string_view sort_pattern =
#include "group_sort.c.inc"
    ;
constexpr std::string_view scatter_pattern =
#include "group_scatter.c.inc"
    ;

/// The fewest elements of a line that are worth an item.
constexpr int64_t shortest_stretch = 16;

Recipe generate_scan(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const auto how = node.as<Scan>();
  const Reducer& reducer = *reducer_named(how.combine);
  const Lines lines(node.type().shape, how.axis);
  const DType dtype = node.type().dtype;
  // A stretch's product may overflow where the running one, which has met a zero, does not.
  const bool must_keep_order = is_float(dtype) && &reducer.combine == &op::mul;
  const int64_t beside = covering(product(lines.after), 32);
  const int64_t team = must_keep_order ? 1
                                       : covering(floor_div(lines.length, shortest_stretch),
                                                  target.partners() / beside);
  const int64_t teams = covering(lines.count(), target.items() / team);

  Emitter out(region, lines.at(lines.position));
  const bool is_careful = register_type(dtype) == "f32" && &reducer.combine == &op::add;
  const Holes holes = {{"T", register_type(dtype)},
                       {"team", team},
                       {"identity", literal(tensor_of(dtype, {}, {reducer.identity}))},
                       {"element", out.giving(node.operands[0], lines.at(lines.position))},
                       {"combined", is_careful ? "gk_add_carefully(a, b, lost)"
                                               : applied(reducer.combine, dtype, {"a", "b"})},
                       {"store", out.fragment([&] { out.epilogue("total"); })}};
  return out.finish(scan_pattern, lines.with_sizes(out, holes), ceil_div(lines.count(), teams),
                    team * teams);
}

Recipe generate_sort(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const auto how = node.as<Sort>();
  const Value x = node.operands[0];
  const Lines lines(x.shape(), how.axis);

  Emitter out(region, lines.at(0));
  const std::string key = out.fragment([&] {
    // In a register, true is -1.
    out.line("return {}{};", x.dtype() == DType::boolean ? "-" : "",
             out.at(x, lines.at(lines.position)));
  });
  const Holes holes = {{"T", register_type(x.dtype())},
                       {"key", key},
                       {"descending", how.descending},
                       {"count", out.invariant(how.count[0])}};
  return out.finish(sort_pattern, lines.with_sizes(out, holes), lines.count(),
                    covering(ceil_div(lines.length, 2), target.partners()), x.type().count() * 8);
}

Recipe finish_scatter(Emitter& out, const Lines& lines, Holes holes, const Target& target) {
  const int64_t span = target.run_in(product(lines.after));
  const Size runs = floor_div(lines.count(), span);
  // Every stretch reads all the indices, so there are only enough of them to fill the device.
  const int64_t wanted = target.units * target.partners();
  const int64_t stretches =
      covering(floor_div(lines.length, shortest_stretch),
               std::min(runs.is_constant() ? wanted / (runs.constant() + 1) : 1, target.items()));
  const int64_t items = covering(runs * stretches, target.partners());
  holes.insert({{"span", span}, {"stretches", stretches}});
  return out.finish(scatter_pattern, lines.with_sizes(out, std::move(holes)),
                    ceil_div(runs * stretches, items), items);
}

/// The position that an index gives. What follows is skipped unless it is in the item's stretch.
Size own_position(Emitter& out, const Node& node, const std::string& index, const Lines& lines) {
  const Size position = out.checked(node, index, lines.length);
  out.line("if ({0} < first || {0} >= end) continue;", out.integer(position));
  return position;
}

Recipe generate_scatter(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const auto how = node.as<Scatter>();
  const Value indices = node.operands[1], updates = node.operands[2];
  const DType dtype = node.type().dtype;
  const Lines lines(node.type().shape, how.axis);
  const Index from = lines.at(Size::index("update", updates.dim(how.axis)));

  Emitter out(region, lines.at(lines.position));
  const std::string copy =
      out.fragment([&] { out.epilogue(out.at(node.operands[0], lines.at(lines.position))); });
  const std::string update = out.fragment([&] {
    const std::string index = out.at(indices, broadcast_index(indices.shape(), from));
    const Size position = own_position(out, node, index, lines);
    const std::string place =
        sformat("*({})", out.pointer({node, node.type().offset(lines.at(position))}));
    std::string value = out.at(updates, from);
    if (const Reducer* reducer = reducer_named(how.combine)) {
      const std::string old = out.let(vector_type(dtype), from_stored(dtype, place));
      value = out.let(vector_type(dtype), applied(reducer->combine, dtype, {old, value}));
    }
    out.line("{} = {};", place, to_stored(dtype, value));
  });
  return finish_scatter(out, lines,
                        {{"is_fresh", 1},
                         {"copy", copy},
                         {"updates", out.invariant(updates.dim(how.axis))},
                         {"update", update}},
                        target);
}

/// A scatter along the slots. The cache is copied only if it is not updated in place.
Recipe generate_paged_write(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const Value cache = node.operands[0], rows = node.operands[1];
  const Lines lines({cache.dim(0) * cache.dim(1), cache.dim(2), cache.dim(3)}, 0);
  const Size token = Size::index("update", rows.dim(0)), row = product(lines.after);

  Emitter out(region, Index(4, 0));
  const std::string fresh = out.pointer({node, 0});
  const std::string old = out.pointer(out.address(cache, Index(4, 0)));
  const std::string copy = out.fragment([&] {
    out.line("{0}[{2}] = ({1})[{2}];", fresh, old, out.integer(lines.position * row + lines.inner));
  });
  const std::string update = out.fragment([&] {
    const std::string given = out.at(node.operands[2], {token});
    out.line("if ({} < 0) continue;", given);
    const Size slot = own_position(out, node, given, lines);
    const std::string element = to_stored(cache.dtype(), out.at(rows, lines.at(token)));
    out.line("{}[{}] = {};", fresh, out.integer(slot * row + lines.inner), element);
  });
  return finish_scatter(out, lines,
                        {{"is_fresh", sformat("{} != {}", fresh, old)},
                         {"copy", copy},
                         {"updates", out.invariant(rows.dim(0))},
                         {"update", update}},
                        target);
}

bool is_write(const Node& node) { return node.is(PagedWrite::op) && !has_doubles(node); }

}  // namespace

const Anchor scan_anchor = {is<Scan::op>, any_views, generate_scan};
const Anchor sort_anchor = {is<Sort::op>, any_views, generate_sort};
const Anchor scatter_anchor = {is<Scatter::op>, any_views, generate_scatter};
const Anchor paged_write_anchor = {is_write, any_views, generate_paged_write};

}  // namespace graft::simt
