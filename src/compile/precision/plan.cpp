#include "compile/precision/plan.h"

#include <algorithm>

#include "compile/precision/early.h"
#include "compile/precision/fragile.h"
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/widening.h"

namespace graft {
namespace {

/// A mask may well hold the least f32.
bool is_mask(const Node& node, size_t operand) { return node.is(Attention::op) && operand == 3; }

/// Whether the plan chooses its type.
bool takes_part(const Node& node, size_t operand) {
  return is_float(node.operands[operand].dtype()) && !node.op->reads_as_stored(operand);
}

bool moves(const Node& node) { return node.is(Op::Kind::movement) || node.is(Op::Kind::gather); }

/// An op has one type for all of its floats. If the plan has several, it is f32.
DType working_type(const Node& node, const Plan& plan) {
  for (size_t i = 0; i < plan.operands.size(); ++i)
    if (takes_part(node, i) && plan.operands[i] != plan.result && !is_mask(node, i))
      return DType::f32;
  return accumulates(node) && is_half(plan.result) ? DType::f32 : plan.result;
}

/// `dtype_of` is asked about each float, by its position among the floats.
template <class Choose>
Plan plan_for(const Node& node, DType result, Choose dtype_of) {
  Plan plan{.result = result};
  for (size_t i = 0, floats = 0; i < node.operands.size(); ++i) {
    const DType dtype = node.operands[i].dtype();
    plan.operands.push_back(!takes_part(node, i) ? dtype
                            : is_mask(node, i)   ? DType::f32
                                                 : dtype_of(i, floats++));
  }
  return plan;
}

/// Weights that were stored in halves or bytes would only grow by being rounded.
bool is_stored_wide(Value weights) {
  const std::vector<Tensor> parts = ingredients({weights});
  return !parts.empty() && bits(std::ranges::max(parts, {}, &Tensor::count).dtype()) > 16;
}

std::vector<Known> judge(const Graph& graph) {
  std::vector<Known> known;
  judge_new_nodes(graph, known);
  return known;
}

}  // namespace

std::pair<const Op*, Types> carried_out(const Node& node, const Plan& plan) {
  const bool widens = widening_form(*node.op) != nullptr && plan.result == DType::f32 &&
                      is_half(plan.operands[0]) && plan.operands[0] == plan.operands[1];
  const DType working = widens ? plan.operands[0] : working_type(node, plan);
  Types types;
  for (size_t i = 0; i < plan.operands.size(); ++i) {
    const DType dtype = plan.operands[i];
    const bool is_kept = !takes_part(node, i) || (is_mask(node, i) && dtype == DType::f32);
    types.push_back({is_kept ? dtype : working, node.operands[i].shape()});
  }
  return {widens ? widening_form(*node.op) : node.op, types};
}

Planner::Planner(const Graph& graph, const PrecisionPolicy& policy, Placer& placer,
                 const Wishes& wishes)
    : graph_(graph),
      policy_(policy),
      half_(policy.mode().half),
      placer_(placer),
      wishes_(wishes),
      known_(judge(graph)),
      is_data_(find_data(graph, known_)),
      is_early_(find_early_products(graph)),
      is_norm_part_(find_norm_parts(graph, is_data_)),
      is_coordinate_(find_coordinates(graph)) {}

bool Planner::opens(const Node& node) {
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

bool Planner::is_wide(DType dtype) const {
  return dtype == DType::f32 || (dtype == DType::f64 && policy_.mode().narrows_f64);
}

Fit& Planner::fit(DType dtype) {
  return fits_.try_emplace(dtype, graph_, known_, is_data_, dtype).first->second;
}

bool Planner::concerns(const Node& node) {
  const auto is_data = [&](Value x) -> bool { return is_data_[x.id()]; };
  const auto needs_f64 = [&](Value x) {
    return x.dtype() == DType::f64 && !fit(DType::f32).holds(x);
  };
  return known_[node.id] == Known::at_run_time && !node.is(op::bitcast) &&
         !node.is(Op::Kind::collective) && !node.op->is_update &&
         (node.origins.empty() || !std::ranges::all_of(node.origins, &Origin::keeps_types)) &&
         std::ranges::any_of(node.operands, [&](Value x) { return is_wide(x.dtype()); }) &&
         (is_product(node) || is_data(node) || std::ranges::any_of(node.operands, is_data)) &&
         std::ranges::none_of(node.operands, needs_f64) && !needs_f64(node);
}

DType Planner::target_of(const Node& cast) const {
  const DType dtype = cast.type().dtype;
  return is_wide(dtype) && is_data_[cast.id] ? DType::f32 : dtype;
}

Plan Planner::in_width(const Node& node, Width width) const {
  if (width == Width::lean)
    return plan_for(node, DType::f32,
                    [&](size_t i, size_t) { return i == 1 ? half_ : DType::f32; });
  const DType operands = width == Width::wide ? DType::f32 : half_;
  const bool widens = width == Width::mixed || width == Width::split;
  Plan plan =
      plan_for(node, widens ? DType::f32 : operands, [&](size_t, size_t) { return operands; });
  plan.is_split = width == Width::split;
  return plan;
}

Plan Planner::as_given(const Node& node, const Override& rule) {
  // The types that are given for a Gemm are those of its product, and not of its bias's addition.
  const bool is_aside = !is_product(node) && !moves(node) && !node.origins.empty() &&
                        OpName::is_product(*node.origins.front());
  Plan plan = plan_for(node, rule.result, [&](size_t i, size_t position) {
    const DType dtype =
        is_aside ? rule.result : rule.operands[std::min(position, rule.operands.size() - 1)];
    const Value operand = node.operands[i];
    return !is_half(dtype) || is_data_[operand.id()] || fit(dtype).holds(operand) ? dtype
                                                                                  : DType::f32;
  });
  plan.reason = rule.place + " says so";
  return plan;
}

Sketch Planner::sketch(const Node& node, const Plan& plan) const {
  const auto [op, types] = carried_out(node, plan);
  return {node, known_, *op, types};
}

/// The parts of a product would do in halves what must be done in f32.
bool Planner::can(const Node& node, const Plan& plan) {
  const auto [answer, is_new] =
      answers_.try_emplace({node.signature(), wishes_.of(node).exile, plan.operands, plan.result});
  if (is_new)
    answer->second = is_product(node) ? sketch(node, plan).is_taken_whole(placer_, wishes_)
                                      : sketch(node, plan).refused_parts(placer_, wishes_).empty();
  return answer->second;
}

bool Planner::is_guarded(const Node& node, const Ruling& ruling) const {
  return is_early_[node.id] && ruling.by == nullptr && policy_.mode().is_mixed;
}

const char* Planner::fragility(const Node& node, const Ruling& ruling) const {
  if (ruling.by != nullptr && ruling.list != List::follow) return nullptr;
  if (is_coordinate_[node.id]) return "it works on numbers that become whole, such as coordinates";
  return is_norm_part_[node.id] && ruling.by == nullptr && !accumulates(node)
             ? "it is part of a sum or a norm"
             : nullptr;
}

bool Planner::would_emulate(const Node& product) const {
  if (!policy_.mode().is_mixed || half_ != DType::bf16) return false;
  const auto target_for = [&](Width width) {
    const Sketch like = sketch(product, in_width(product, width));
    const Choice& choice = placer_.choose(like.node(), like.known(), wishes_.of(product));
    return choice.provider != nullptr && choice.exile != Exile::refused ? choice.provider->target()
                                                                        : nullptr;
  };
  const simd::Target* target = target_for(Width::narrow);
  return target != nullptr && !target->multiplies_bf16() && target_for(Width::wide) != nullptr;
}

Widths Planner::widths(const Node& node, const Ruling& ruling) const {
  if (fragility(node, ruling) != nullptr) return {Width::wide};
  if (is_guarded(node, ruling)) return {Width::wide, Width::split, Width::narrow};
  if (ruling.by == nullptr ? accumulates(node) || !usual_list(node) : ruling.list == List::deny)
    return {Width::wide};
  if (ruling.by == nullptr && is_product(node) && would_emulate(node)) {
    const Value weights = node.operands[1];
    const bool shrinks = node.is(Op::Kind::contraction) &&
                         known_[weights.id()] != Known::at_run_time && is_stored_wide(weights);
    return shrinks ? Widths{Width::lean, Width::wide} : Widths{Width::wide};
  }
  Widths list = policy_.mode().widths(ruling.list);
  if (moves(node) && list.front() == Width::wide)
    list.insert(list.begin(), Width::following);  // It loses nothing more.
  return list;
}

/// Who puts an op on the allow list vouches for the data that it gets.
std::string Planner::misfit(const Node& node, const Ruling& ruling, const Plan& plan) {
  const bool is_vouched = ruling.by != nullptr && ruling.list == List::allow;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Value operand = node.operands[i];
    if (!takes_part(node, i) || !is_half(plan.operands[i]) ||
        (is_vouched && is_data_[operand.id()]))
      continue;
    if (std::string why = fit(half_).objection(node, operand); !why.empty()) return why;
  }
  const bool is_rounded = is_half(plan.result) && is_float(node.type().dtype);
  return is_rounded && !is_vouched ? fit(half_).objection(node, node) : "";
}

std::string Planner::objection(const Node& node, Width width, const Plan& plan,
                               const IsNarrow& is_narrow) {
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Value operand = node.operands[i];
    if (!is_half(plan.operands[i])) continue;
    // A table that stays as it is can be left in its file.
    const bool is_weight =
        known_[operand.id()] != Known::at_run_time && !(node.is(Op::Kind::gather));
    if (width == Width::following && !is_weight && !is_narrow(operand))
      return "it follows an operand in f32";
  }
  if (width == Width::mixed && widening_form(*node.op) == nullptr) return "it has no widening form";
  if (can(node, plan)) return "";
  return sformat("'{}' has no kernel for it in {}", placer_.requested().name(),
                 width == Width::wide ? DType::f32 : half_);
}

std::string Planner::motive(const Node& node, const Ruling& ruling) const {
  constexpr std::array lists = {"allow", "follow", "deny"};
  const char* list = lists[static_cast<size_t>(ruling.list)];
  if (const char* why = fragility(node, ruling)) return why;
  if (ruling.by != nullptr) return sformat("{} puts it on the {} list", ruling.by->place, list);
  if (is_guarded(node, ruling)) return "it comes early in a deep model, which magnifies rounding";
  if (accumulates(node)) return "sums and norms accumulate in f32";
  if (policy_.mode().is_mixed) return sformat("it is on the {} list", list);
  return sformat("precision is {}", policy_.name());
}

Plan Planner::decide(const Node& node, const IsNarrow& is_narrow) {
  const Ruling ruling = policy_.of(node);
  if (ruling.gives_types()) return as_given(node, *ruling.by);
  const Widths list = widths(node, ruling);
  std::string reason = motive(node, ruling);
  bool is_misfit = false;
  for (const Width width : list) {
    if (width == Width::wide && width == list.back()) break;
    Plan plan = in_width(node, width);
    plan.reason =
        width == Width::lean ? "without bf16 instructions, only weights are rounded" : reason;
    std::string against = objection(node, width, plan, is_narrow);
    if (against.empty()) {
      against = misfit(node, ruling, plan);
      if (against.empty()) return plan;
      is_misfit = true;
    }
    reason =
        is_guarded(node, ruling) && width == Width::wide ? reason + ", and " + against : against;
  }
  Plan plan = in_width(node, Width::wide);
  plan.reason = reason;
  plan.is_misfit = is_misfit;
  return plan;
}

}  // namespace graft
