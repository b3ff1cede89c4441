#include "compile/precision/narrow.h"

#include "compile/precision/early.h"
#include "compile/precision/plan.h"
#include "ops/elementwise.h"
#include "transform/rebuild.h"

namespace graft {
namespace {

class Narrower {
 public:
  Narrower(const Graph& graph, Planner& planner, DType half)
      : planner_(planner), half_(half), pass_(graph) {}

  Graph run(Precision::Reasons& reasons) {
    return pass_.run(
        [&](const Node& node) { return rebuild(node, reasons); },
        [&](const Output& output) { return as(pass_[output.value], output.value.dtype()); });
  }

 private:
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

  Values rebuild(const Node& node, Precision::Reasons& reasons) {
    Values operands = pass_.operands(node);
    if (node.is(op::cast)) return {cast(operands[0], planner_.target_of(node))};
    if (!planner_.concerns(node)) {
      if (operands.empty()) return pass_.copy(node);
      for (size_t i = 0; i < operands.size(); ++i)
        operands[i] = as(operands[i], node.operands[i].dtype());
      return apply_op(pass_.graph(), *node.op, std::move(operands), node.attrs);
    }

    const Plan plan = planner_.decide(node, [&](Value old) { return is_narrow(old); });
    if (plan.is_misfit) reasons.misfits.try_emplace(first_origin(node), plan.reason);
    const size_t first = pass_.graph().nodes().size();
    Values results = carry_out(node, plan, std::move(operands));
    for (size_t i = first; i < pass_.graph().nodes().size(); ++i)
      if (const Node& added = pass_.graph().nodes()[i]; added.is(op::cast))
        reasons.casts.try_emplace({first_origin(node), added.type().dtype},
                                  sformat("{} {} {}: {}", node.label(),
                                          plan.is_split ? "is split into three products of" : "has",
                                          plan.is_split ? half_ : added.type().dtype, plan.reason));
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

  Planner& planner_;
  const DType half_;
  Rebuild pass_;
};

}  // namespace

Graph narrow_floats(const Graph& graph, const PrecisionPolicy& policy, Placer& placer,
                    const Wishes& wishes, Precision::Reasons& reasons) {
  Planner planner(graph, policy, placer, wishes);
  Rebuild pass(graph);
  bool has_opened = false;
  const Graph opened = pass.run([&](const Node& node) {
    if (!node.is(Op::Kind::composite) || !planner.opens(node)) return pass.copy(node);
    has_opened = true;
    return node.op->decompose(node.attrs, pass.operands(node));
  });
  return has_opened ? narrow_floats(opened, policy, placer, wishes, reasons)
                    : Narrower(graph, planner, policy.mode().half).run(reasons);
}

}  // namespace graft
