// Deciding what each node's floats are rounded to.
#pragma once

#include "compile/precision/fit.h"
#include "compile/precision/precision.h"
#include "compile/sketch.h"

namespace graft {

/// What one node's floats are rounded to, and why.
struct Plan {
  std::vector<DType> operands;  ///< For all of them. Those that are no floats keep their types.
  DType result;
  std::string reason;
  bool is_split = false;
  bool is_misfit = false;  ///< It is in f32 only because a number does not fit in the half.
};

/// The op that carries out a plan, and the types of its operands.
std::pair<const Op*, Types> carried_out(const Node& node, const Plan& plan);

class Planner {
 public:
  /// Whether the plans so far have left a value in halves.
  using IsNarrow = std::function<bool(Value)>;

  Planner(const Graph& graph, const PrecisionPolicy& policy, Placer& placer, const Wishes& wishes);

  /// Whether the policy had better judge a composite's parts: it has no opinion of the whole, or
  /// the device does not take the whole as the policy would have it.
  bool opens(const Node& node);
  /// Weights, masks and positions are computed in full, and rounded where they meet data.
  /// Nor are doubles rounded where they do not fit in f32.
  bool concerns(const Node& node);
  /// The type that a cast is to give.
  DType target_of(const Node& cast) const;
  /// For a node that it `concerns`.
  Plan decide(const Node& node, const IsNarrow& is_narrow);

 private:
  bool is_wide(DType dtype) const;
  Fit& fit(DType dtype);
  /// Empty if the operands and the result fit in the types of the plan.
  std::string misfit(const Node& node, const Ruling& ruling, const Plan& plan);
  Plan in_width(const Node& node, Width width) const;
  Plan as_given(const Node& node, const Override& rule);
  Sketch sketch(const Node& node, const Plan& plan) const;
  bool can(const Node& node, const Plan& plan);
  bool is_guarded(const Node& node, const Ruling& ruling) const;
  /// Null unless it is in a run of ops that stays in f32.
  const char* fragility(const Node& node, const Ruling& ruling) const;
  /// Whether `mixed_bf16` would gain nothing by rounding the data, for want of instructions.
  bool would_emulate(const Node& product) const;
  Widths widths(const Node& node, const Ruling& ruling) const;
  /// Empty if nothing speaks against the plan.
  std::string objection(const Node& node, Width width, const Plan& plan, const IsNarrow& is_narrow);
  std::string motive(const Node& node, const Ruling& ruling) const;

  const Graph& graph_;
  const PrecisionPolicy& policy_;
  const DType half_;
  Placer& placer_;
  const Wishes& wishes_;
  const std::vector<Known> known_;
  const std::vector<bool> is_data_, is_early_, is_norm_part_, is_coordinate_;
  std::map<DType, Fit> fits_;
  std::map<std::tuple<uint64_t, Exile, std::vector<DType>, DType>, bool> answers_;
};

}  // namespace graft
