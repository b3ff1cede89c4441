#include "compile/work.h"

#include <algorithm>
#include <map>

#include "ops/contraction.h"

namespace graft {
namespace {

/// Walks back from the outputs, and finds how many elements of each value they depend on.
class Demand {
 public:
  Demand(std::span<const Node* const> nodes, const Values& outputs,
         std::span<const int64_t> symbols)
      : symbols_(symbols) {
    for (const Value output : outputs) ask(output, count(output));
    for (size_t i = nodes.size(); i-- > 0;) visit(*nodes[i]);
  }

  double count(Value value) const {
    return static_cast<double>(value.type().count().evaluate(symbols_));
  }
  double needed(Value value) const {
    const auto found = needed_.find(value.id());
    return found == needed_.end() ? 0 : std::min(found->second, count(value));
  }
  double flops() const { return flops_; }

 private:
  void ask(Value value, double elements) { needed_[value.id()] += elements; }

  void visit(const Node& node) {
    if (std::ranges::all_of(node.results(), [&](Value result) { return needed(result) == 0; }))
      return;
    if (node.is(Op::Kind::composite)) return visit_parts(node);
    if (node.is(Op::Kind::contraction)) flops_ += flops_of(node, symbols_);
    const bool is_one_each =
        node.is(Op::Kind::elementwise) || node.is(Op::Kind::movement) || node.is(Op::Kind::gather);
    for (const Value operand : node.operands)
      ask(operand, is_one_each ? needed(node) : count(operand));
  }

  void visit_parts(const Node& composite) {
    const Graph parts = parts_of(composite, symbols_);
    std::vector<const Node*> nodes;
    for (const Node& part : parts.nodes()) nodes.push_back(&part);
    Values results;
    for (const Output& output : parts.outputs) results.push_back(output.value);
    const Demand inner(nodes, results, {});
    flops_ += inner.flops();
    for (size_t i = 0; i < composite.operands.size(); ++i)
      ask(composite.operands[i], inner.needed(parts.inputs()[i]));
  }

  std::span<const int64_t> symbols_;
  std::map<int, double> needed_;  ///< By value. Two readers are taken to need different elements.
  double flops_ = 0;
};

}  // namespace

Work work_of(const Region& region, std::span<const int64_t> symbols) {
  const Demand demand(region.nodes, region.outputs, symbols);
  Work work{.flops = demand.flops()};
  for (const Values* values : {&region.inputs, &region.outputs})
    for (const Value value : *values)
      if (const double needed = demand.needed(value); needed > 0)
        work.bytes += needed * bits(value.dtype()) / 8;
  return work;
}

double flops_of(const Node& contraction, std::span<const int64_t> symbols) {
  const Size depth = contraction.is(MatMul::op)
                         ? contraction.operands[0].dim(-1)
                         : product(std::span(contraction.operands[1].shape()).subspan(1));
  return 2 * static_cast<double>(contraction.type().count().evaluate(symbols)) *
         static_cast<double>(depth.evaluate(symbols));
}

Graph parts_of(const Node& composite, std::span<const int64_t> symbols) {
  Graph parts;
  Values operands;
  for (const Value operand : composite.operands)
    operands.push_back(
        parts.input(std::to_string(operands.size()),
                    {operand.dtype(), shape_of(evaluate(operand.shape(), symbols))}));
  for (const Value result : composite.op->decompose(bind_attrs(composite.attrs, symbols), operands))
    parts.outputs.push_back({"", result});
  return parts;
}

}  // namespace graft
