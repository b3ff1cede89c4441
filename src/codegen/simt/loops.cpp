// Kernels with no anchor but reductions.
#include "codegen/scalars.h"
#include "codegen/simt/anchors.h"
#include "codegen/simt/emitter.h"
#include "ops/reduce.h"

namespace graft::simt {
namespace {

constexpr std::string_view reduce_pattern =
#include "group_reduce.c.inc"
    ;

/// Fewer steps than this are not worth a member's barriers.
constexpr int64_t least_steps = 4;
/// So many neighbours fill a request to memory.
constexpr int64_t coalesced = 32;

Recipe generate_elementwise(const Region& region, const Target& target) {
  const Each each(region.anchor->type(), target);
  Emitter out(region, each.point);
  return each.finish(out, [&] {
    out.each_in(
        each.runs,
        [&] {
          for (const Value output : region.outputs) out.store(output);
        },
        region.outputs);
  });
}

/// The axes of the domain that are reduced, or those that are not, in the order of memory.
Ints axes_of(const Region& region, bool reduced) {
  const Type& walked = region.anchor->operands[0].type();
  const Ints named = region.anchor->as<Reduce>().axes;
  Ints axes = walked.layout.order(walked.rank());
  std::erase_if(axes, [&](int64_t axis) {
    return region.domain[axis] == 1 || std::ranges::binary_search(named, axis) != reduced;
  });
  return axes;
}

class Reductions {
 public:
  Reductions(const Region& region, const Target& target)
      : region_(region),
        kept_(axes_of(region, false)),
        reduced_(axes_of(region, true)),
        along_(lie_along_memory()),
        rows_(product(pick(region.domain, kept_))),
        runs_("step", length(), along_ ? target.run_in(length()) : 1),
        team_(team_size(target)),
        items_(team_ * covering(rows_, target.items() / team_)),
        out_(region, point()) {}

  Recipe write() {
    const std::string row = out_.fragment([&] { write_row(); });
    return out_.finish(reduce_pattern,
                       {{"team", team_},
                        {"along", along_ ? 1 : 0},
                        {"rows", out_.invariant(rows_)},
                        {"steps", out_.invariant(runs_.count)},
                        {"row", row}},
                       ceil_div(rows_, items_ / team_), items_);
  }

 private:
  Size length() const { return product(pick(region_.domain, reduced_)); }

  bool lie_along_memory() const {
    if (kept_.empty() || reduced_.empty()) return kept_.empty();
    const Type& walked = region_.anchor->operands[0].type();
    const Ints order = walked.layout.order(walked.rank());
    return std::ranges::find(order, reduced_.back()) > std::ranges::find(order, kept_.back());
  }

  int64_t team_size(const Target& target) const {
    const int64_t beside = along_ ? 1 : covering(rows_, coalesced);
    return covering(floor_div(runs_.count, least_steps), target.partners() / beside);
  }

  Index point() const {
    Index index(region_.domain.size(), 0);
    spread_over(index, region_.domain, kept_, Size::index("row", rows_));
    spread_over(index, region_.domain, reduced_, runs_.position);
    return index;
  }

  /// Visits this member's elements of the row.
  void walk(const std::function<void()>& body, const Values& stored = {}) {
    out_.block("for (i64 step = member; step < steps; step += TEAM)",
               [&] { out_.each_in(runs_, body, stored); });
  }

  void write_reduction(const Node& node) {
    const Reducer& reducer = *node.op->reducer;
    const DType dtype = node.type().dtype;
    const std::string type = register_type(dtype), total = out_.fresh("total");
    const bool is_careful =
        type == "f32" && node.is(op::reduce_sum) && !(team_ * 1024 - runs_.count).never_negative();
    const std::string own = total + "[l]", first = total + "[0]";

    out_.line("{} {}[{}];", type, total, runs_.size);
    if (is_careful) out_.line("f32 {}_lost[{}] = {{0}};", total, runs_.size);
    out_.each_in(runs_, [&] {
      out_.line("{} = {};", own, literal(tensor_of(dtype, {}, {reducer.identity})));
    });
    walk([&] {
      const std::string part = out_.at(node.operands[0], point());
      out_.line("{} = {};", own,
                is_careful ? sformat("gk_add_carefully({}, {}, {}_lost + l)", own, part, total)
                           : applied(reducer.combine, dtype, {own, part}));
    });
    out_.line("GK_UNROLL for (int l = 1; l < {}; ++l) {} = {};", runs_.size, first,
              applied(reducer.combine, dtype, {first, own}));
    out_.line("COMBINE_IN_TEAM({}, {}, {})", type, first,
              applied(reducer.combine, dtype, {"a", "b"}));
    out_.define(node, first);
  }

  bool varies_in_row(Value value) const {
    const Size step = Size::index("step", runs_.count);
    return std::ranges::any_of(out_.index_of(value), [&](const Size& i) {
      return (!step.is_constant() && i.mentions(step)) ||
             (runs_.size > 1 && i.mentions(runs_.lane));
    });
  }

  /// One pass for each reduction, and a last that stores. Each recomputes the elements it needs.
  void write_row() {
    for (const Node* node : region_.nodes) {
      if (node->is(Op::Kind::reduce)) write_reduction(*node);
      if (region_.spine.contains(node->id) && !varies_in_row(*node)) out_.at(*node);
    }
    Values elements, totals;
    for (const Value x : region_.outputs) (varies_in_row(x) ? elements : totals).push_back(x);
    const auto store = [&](const Values& outputs) {
      for (const Value output : outputs) out_.store(output);
    };
    if (!elements.empty()) walk([&] { store(elements); }, elements);
    if (totals.empty()) return;
    // A total may overwrite what the other members are still reading.
    if (team_ > 1 && !region_.in_place.empty()) out_.line("gk_meet();");
    out_.block("if (has_row && member == 0)", [&] { store(totals); });
  }

  const Region& region_;
  Ints kept_, reduced_;
  bool along_;
  Size rows_;
  Runs runs_;
  int64_t team_, items_;
  Emitter out_;
};

Recipe generate_loops(const Region& region, const Target& target) {
  return region.anchor->is(Op::Kind::reduce) ? Reductions(region, target).write()
                                             : generate_elementwise(region, target);
}

}  // namespace

const Anchor loops_anchor = {is_loop_body, [](const Node&, const Target&) { return Terms(); },
                             generate_loops};

}  // namespace graft::simt
