#include "compile/precision/narrow.h"

#include <algorithm>
#include <ranges>

#include "compile/precision/early.h"
#include "compile/precision/fit.h"
#include "compile/sketch.h"
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/widening.h"
#include "transform/rebuild.h"

namespace graft {
namespace {

/// What one node's floats are rounded to, and why.
struct Plan {
  std::vector<DType> operands;  ///< For all of them. Those that are no floats keep their types.
  DType result;
  std::string reason;
  bool is_split = false;
};

/// A mask may well hold the least f32.
bool is_mask(const Node& node, size_t operand) { return node.is(Attention::op) && operand == 3; }

bool moves(const Node& node) { return node.is(Op::Kind::movement) || node.is(Op::Kind::gather); }

/// An op has one type for all of its floats. If the plan has several, it is f32.
DType working_type(const Node& node, const Plan& plan) {
  for (size_t i = 0; i < plan.operands.size(); ++i)
    if (is_float(plan.operands[i]) && plan.operands[i] != plan.result && !is_mask(node, i))
      return DType::f32;
  return accumulates(node) && is_half(plan.result) ? DType::f32 : plan.result;
}

/// The op that carries out a plan, and the types of its operands.
std::pair<const Op*, Types> carried_out(const Node& node, const Plan& plan) {
  const bool widens = widening_form(*node.op) != nullptr && plan.result == DType::f32 &&
                      is_half(plan.operands[0]) && plan.operands[0] == plan.operands[1];
  const DType working = widens ? plan.operands[0] : working_type(node, plan);
  Types types;
  for (size_t i = 0; i < plan.operands.size(); ++i) {
    const DType dtype = plan.operands[i];
    const bool is_kept = !is_float(dtype) || (is_mask(node, i) && dtype == DType::f32);
    types.push_back({is_kept ? dtype : working, node.operands[i].shape()});
  }
  return {widens ? widening_form(*node.op) : node.op, types};
}

class Narrower {
 public:
  Narrower(const Graph& graph, const PrecisionPolicy& policy, Placer& placer, const Wishes& wishes)
      : policy_(policy),
        half_(policy.mode().half),
        placer_(placer),
        wishes_(wishes),
        known_([&] {
          std::vector<Known> known;
          judge_new_nodes(graph, known);
          return known;
        }()),
        constants_(graph, known_),
        is_early_(find_early_products(graph)),
        pass_(graph) {}

  /// Whether the policy had better judge a composite's parts: it has no opinion of the whole, or
  /// the device does not take the whole as the policy would have it.
  bool opens(const Node& node) {
    if (!concerns(node) || (usual_list(node) && !is_product(node))) return false;
    const Ruling ruling = policy_.of(node);
    if (ruling.gives_types()) {
      const Plan plan = as_given(node, *ruling.by);
      return ruling.list == List::allow && !(is_half(working_type(node, plan)) && can(node, plan));
    }
    if (ruling.by != nullptr && ruling.list == List::deny) return false;
    return std::ranges::none_of(widths(node, ruling), [&](Width width) {
      const Plan plan = in_width(node, width);
      return width != Width::mixed && sketch(node, plan).is_taken_whole(placer_, wishes_);
    });
  }

  Graph run(Precision::Reasons& reasons) {
    return pass_.run(
        [&](const Node& node) { return rebuild(node, reasons); },
        [&](const Output& output) { return as(pass_[output.value], output.value.dtype()); });
  }

 private:
  bool is_wide(DType dtype) const {
    return dtype == DType::f32 || (dtype == DType::f64 && policy_.mode().narrows_f64);
  }

  /// Weights, masks and positions are computed in full, and rounded where they meet data.
  bool concerns(const Node& node) const {
    const auto is_data = [&](Value x) { return constants_.is_data(x); };
    return known_[node.id] == Known::at_run_time && !node.is(op::bitcast) &&
           std::ranges::any_of(node.operands, [&](Value x) { return is_wide(x.dtype()); }) &&
           (is_product(node) || is_data(node) || std::ranges::any_of(node.operands, is_data));
  }

  /// A cast that lost nothing is undone, not repeated.
  static Value as(Value value, DType dtype) {
    const bool was_widened = value->is(op::cast) && value.dtype() == DType::f32 && is_half(dtype);
    return was_widened && value->operands[0].dtype() == dtype ? value->operands[0]
                                                              : cast(value, dtype);
  }

  /// A model that widens a half itself means the work that follows to be wide.
  bool is_narrow(Value old) const {
    const Value value = pass_[old];
    return value.dtype() == half_ || (value->is(op::cast) && !is_written_cast(old.node()) &&
                                      value->operands[0].dtype() == half_);
  }

  /// `dtype_of` is asked about each float, by its position among the floats.
  template <class Choose>
  static Plan plan_for(const Node& node, DType result, Choose dtype_of) {
    Plan plan{.result = result};
    for (size_t i = 0, floats = 0; i < node.operands.size(); ++i) {
      const DType dtype = node.operands[i].dtype();
      plan.operands.push_back(!is_float(dtype)   ? dtype
                              : is_mask(node, i) ? DType::f32
                                                 : dtype_of(i, floats++));
    }
    return plan;
  }

  Plan in_width(const Node& node, Width width) const {
    const DType operands = width == Width::wide ? DType::f32 : half_;
    const bool widens = width == Width::mixed || width == Width::split;
    Plan plan =
        plan_for(node, widens ? DType::f32 : operands, [&](size_t, size_t) { return operands; });
    plan.is_split = width == Width::split;
    return plan;
  }

  Plan as_given(const Node& node, const Override& rule) {
    // The types that are given for a Gemm are those of its product, and not of its bias's addition.
    const bool is_aside = !is_product(node) && !moves(node) && !node.origins.empty() &&
                          OpName::is_product(*node.origins.front());
    Plan plan = plan_for(node, rule.result, [&](size_t i, size_t position) {
      const DType dtype =
          is_aside ? rule.result : rule.operands[std::min(position, rule.operands.size() - 1)];
      return !is_half(dtype) || constants_.fits(node.operands[i], dtype) ? dtype : DType::f32;
    });
    plan.reason = rule.place + " says so";
    return plan;
  }

  Sketch sketch(const Node& node, const Plan& plan) const {
    const auto [op, types] = carried_out(node, plan);
    return {node, known_, *op, types};
  }

  /// The parts of a product would do in halves what must be done in f32.
  bool can(const Node& node, const Plan& plan) {
    const auto [answer, is_new] = answers_.try_emplace(
        {node.signature(), wishes_.of(node).exile, plan.operands, plan.result});
    if (is_new)
      answer->second = is_product(node)
                           ? sketch(node, plan).is_taken_whole(placer_, wishes_)
                           : sketch(node, plan).refused_parts(placer_, wishes_).empty();
    return answer->second;
  }

  bool is_guarded(const Node& node, const Ruling& ruling) const {
    return is_early_[node.id] && ruling.by == nullptr && policy_.mode().is_mixed;
  }

  Widths widths(const Node& node, const Ruling& ruling) const {
    if (is_guarded(node, ruling)) return {Width::wide, Width::split, Width::narrow};
    if (ruling.by == nullptr ? accumulates(node) || !usual_list(node) : ruling.list == List::deny)
      return {Width::wide};
    Widths list = policy_.mode().widths(ruling.list);
    if (moves(node) && list.front() == Width::wide)
      list.insert(list.begin(), Width::following);  // It loses nothing more.
    return list;
  }

  /// Empty if nothing speaks against the plan.
  std::string objection(const Node& node, Width width, const Plan& plan) {
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const Value operand = node.operands[i];
      if (!is_half(plan.operands[i])) continue;
      // A table that stays as it is can be left in its file.
      const bool is_weight =
          known_[operand.id()] != Known::at_run_time && !(node.is(Op::Kind::gather));
      if (width == Width::following && !is_weight && !is_narrow(operand))
        return "it follows an operand in f32";
      if (!constants_.fits(operand, half_))
        return sformat("it has a constant that does not fit in {}", half_);
    }
    if (width == Width::mixed && widening_form(*node.op) == nullptr)
      return "it has no widening form";
    if (can(node, plan)) return "";
    return sformat("'{}' has no kernel for it in {}", placer_.requested().name(),
                   width == Width::wide ? DType::f32 : half_);
  }

  std::string motive(const Node& node, const Ruling& ruling) const {
    constexpr std::array lists = {"allow", "follow", "deny"};
    const char* list = lists[static_cast<size_t>(ruling.list)];
    if (ruling.by != nullptr) return sformat("{} puts it on the {} list", ruling.by->place, list);
    if (is_guarded(node, ruling)) return "it comes early in a deep model, which magnifies rounding";
    if (accumulates(node)) return "sums and norms accumulate in f32";
    if (policy_.mode().is_mixed) return sformat("it is on the {} list", list);
    return sformat("precision is {}", policy_.name());
  }

  Plan decide(const Node& node) {
    const Ruling ruling = policy_.of(node);
    if (ruling.gives_types()) return as_given(node, *ruling.by);
    const Widths list = widths(node, ruling);
    std::string reason = motive(node, ruling);
    for (const Width width : list) {
      if (width == Width::wide && width == list.back()) break;
      Plan plan = in_width(node, width);
      plan.reason = reason;
      const std::string against = objection(node, width, plan);
      if (against.empty()) return plan;
      reason =
          is_guarded(node, ruling) && width == Width::wide ? reason + ", and " + against : against;
    }
    Plan plan = in_width(node, Width::wide);
    plan.reason = reason;
    return plan;
  }

  Values rebuild(const Node& node, Precision::Reasons& reasons) {
    Values operands = pass_.operands(node);
    if (node.is(op::cast)) {
      const bool is_lowered =
          node.type().dtype == DType::f64 && is_wide(DType::f64) && constants_.is_data(node);
      return {cast(operands[0], is_lowered ? DType::f32 : node.type().dtype)};
    }
    if (!concerns(node)) {
      if (operands.empty()) return pass_.copy(node);
      for (size_t i = 0; i < operands.size(); ++i)
        operands[i] = as(operands[i], node.operands[i].dtype());
      return apply_op(pass_.graph(), *node.op, std::move(operands), node.attrs);
    }

    const Plan plan = decide(node);
    const size_t first = pass_.graph().nodes().size();
    Values results = carry_out(node, plan, std::move(operands));
    for (const Node& added : pass_.graph().nodes() | std::views::drop(first))
      if (const DType dtype = added.type().dtype; added.is(op::cast))
        reasons.try_emplace({first_origin(node), dtype},
                            sformat("{} {} {}: {}", node.label(),
                                    plan.is_split ? "is split into three products of" : "has",
                                    plan.is_split ? half_ : dtype, plan.reason));
    return results;
  }

  Values carry_out(const Node& node, const Plan& plan, Values operands) {
    if (plan.is_split) {
      for (size_t i = 0; i < operands.size(); ++i)
        operands[i] = as(operands[i], is_narrow(node.operands[i]) ? half_ : DType::f32);
      return {split_product(node, operands[0], operands[1], half_)};
    }
    const auto [op, types] = carried_out(node, plan);
    for (size_t i = 0; i < operands.size(); ++i)
      operands[i] = as(as(operands[i], plan.operands[i]), types[i].dtype);
    Values results = apply_op(pass_.graph(), *op, std::move(operands), node.attrs);
    for (Value& result : results)
      if (is_float(result.dtype())) result = as(result, plan.result);
    return results;
  }

  const PrecisionPolicy& policy_;
  const DType half_;
  Placer& placer_;
  const Wishes& wishes_;
  const std::vector<Known> known_;
  Constants constants_;
  const std::vector<bool> is_early_;
  Rebuild pass_;
  std::map<std::tuple<uint64_t, Exile, std::vector<DType>, DType>, bool> answers_;
};

}  // namespace

Graph narrow_floats(const Graph& graph, const PrecisionPolicy& policy, Placer& placer,
                    const Wishes& wishes, Precision::Reasons& reasons) {
  Narrower narrower(graph, policy, placer, wishes);
  Rebuild pass(graph);
  bool has_opened = false;
  const Graph opened = pass.run([&](const Node& node) {
    if (!node.is(Op::Kind::composite) || !narrower.opens(node)) return pass.copy(node);
    has_opened = true;
    return node.op->decompose(node.attrs, pass.operands(node));
  });
  return has_opened ? narrow_floats(opened, policy, placer, wishes, reasons)
                    : narrower.run(reasons);
}

}  // namespace graft
