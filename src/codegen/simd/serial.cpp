// Scan, sort and scatter: tasks share the lines, and work through each in order.
#include "ops/serial.h"

#include <algorithm>

#include "codegen/lines.h"
#include "codegen/scalars.h"
#include "codegen/simd/anchors.h"
#include "codegen/simd/emitter.h"
#include "ops/check.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace graft::simd {
namespace {

constexpr std::string_view scan_pattern =
#include "scan.c.inc"
    ;
constexpr std::string_view sort_pattern =
#include "sort.c.inc"
    ;
constexpr std::string_view scatter_pattern =
#include "scatter.c.inc"
    ;

/// The elements in a task.
constexpr int64_t grain = 8192;
/// Enough neighbouring lines that a scatter walks memory in long runs. A multiple of any vector.
constexpr int64_t scatter_span = 1024;

Recipe finish(const Lines& lines, Emitter& out, std::string_view pattern, Holes holes,
              const Size& work) {
  return out.finish(pattern, lines.with_sizes(out, std::move(holes)),
                    floor_div(lines.count() * work, grain) + 1);
}

Recipe generate_scan(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const auto how = node.as<Scan>();
  const Reducer& reducer = *reducer_named(how.combine);
  const Lines lines(node.operands[0].shape(), how.axis);
  const DType dtype = node.type().dtype;
  // An f32 running sum loses a digit for each tenfold of its length.
  const DType wide = dtype == DType::f32 && &reducer.combine == &op::add ? DType::f64 : dtype;

  Emitter out(region, target, lines.at(lines.position));
  const std::string step = out.fragment([&] {
    out.across({lines.inner, "active"}, [&] {
      std::string part = out.at(node.operands[0], lines.at(lines.position));
      if (wide != dtype) part = out.let("vf64", converted(part, dtype, wide));
      out.line("total = {};", applied(reducer.combine, wide, {"total", part}));
      out.define(node, wide == dtype ? "total" : converted("total", wide, dtype));
      out.store(node);
    });
  });
  return finish(lines, out, scan_pattern,
                {{"T", register_type(wide)},
                 {"identity", literal(tensor_of(wide, {}, {reducer.identity}))},
                 {"step", step}},
                lines.length);
}

Recipe generate_sort(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const auto how = node.as<Sort>();
  const Value x = node.operands[0];
  const Lines lines(node.operands[0].shape(), how.axis);

  Emitter out(region, target, lines.at(0));
  const std::string key = out.fragment([&] {
    // In a register, true is -1.
    out.line("return {}{}[0];", x.dtype() == DType::boolean ? "-" : "",
             out.at(x, lines.at(lines.position)));
  });
  return finish(lines, out, sort_pattern,
                {{"T", register_type(x.dtype())},
                 {"key", key},
                 {"descending", how.descending},
                 {"count", out.invariant(how.count[0])}},
                lines.length + how.count[0] * 16);
}

Recipe generate_scatter(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const auto how = node.as<Scatter>();
  const Value indices = node.operands[1];
  const Value updates = node.operands[2];
  const DType dtype = node.type().dtype;
  const Lines lines(node.operands[0].shape(), how.axis);
  const Index from = lines.at(Size::index("update", updates.dim(how.axis)));
  // Neighbouring lines move as vectors if they share their indices.
  const bool together =
      !lines.are_lone() && product(std::span(indices.shape()).subspan(how.axis + 1)) == 1;

  // An embedding's gradient has only its columns to share out.
  const Size inner = product(lines.after);
  const int64_t span =
      product(lines.before) == 1 && inner.is_constant()
          ? std::clamp<int64_t>(round_up(ceil_div(inner.constant(), target.workers), 64), 64,
                                scatter_span)
          : scatter_span;

  Emitter out(region, target, lines.at(lines.position));
  const std::string copy = out.fragment([&] {
    out.across({lines.are_lone() ? lines.position : lines.inner, "active"}, [&] {
      out.define(node, out.at(node.operands[0], lines.at(lines.position)));
      out.store(node);
    });
  });
  const std::string update = out.fragment([&] {
    out.across(together ? Lanes{lines.inner, "active"} : Lanes{0, "1"}, [&] {
      const Size pick =
          out.checked(node, out.at(indices, broadcast_index(indices.shape(), from)), lines.length);
      const std::string place = out.pointer({node, node.type().offset(lines.at(pick))});
      const std::string type = "v" + register_type(dtype);
      std::string value = out.at(updates, from);
      if (const Reducer* reducer = reducer_named(how.combine)) {
        const std::string old = sformat("gk_load_{}({}, active)", stored_type(dtype), place);
        value = out.let(type, applied(reducer->combine, dtype,
                                      {out.let(type, from_stored(dtype, old)), value}));
      }
      out.line("gk_store_{}({}, {}, active);", stored_type(dtype), place, to_stored(dtype, value));
    });
  });
  return finish(lines, out, scatter_pattern,
                {{"span", span},
                 {"lone", lines.are_lone() ? 1 : 0},
                 {"together", together ? "LANES" : "1"},
                 {"updates", out.invariant(updates.dim(how.axis))},
                 {"copy", copy},
                 {"update", update}},
                lines.length + updates.dim(how.axis));
}

}  // namespace

const Anchor scan_anchor = {is<Scan::op>, any_views, generate_scan};
const Anchor sort_anchor = {is<Sort::op>, any_views, generate_sort};
const Anchor scatter_anchor = {is<Scatter::op>, any_views, generate_scatter};

}  // namespace graft::simd
