#include "transform/rebuild.h"

#include <algorithm>

#include "base/alarm.h"
#include "base/error.h"
#include "ops/apply.h"

namespace graft {

Rebuild::Rebuild(const Graph& old)
    : old_(old), graph_(old.sibling()), uses_(count_uses(old)), values_(uses_.size()) {}

Graph Rebuild::run(const std::function<Values(const Node&)>& translate,
                   const std::function<Value(const Output&)>& translate_output) {
  for (const Node& node : old_.nodes()) {
    // Inputs are matched to tensors by position, so an unused one stays.
    if (!is_used(node, uses_) && !node.is(leaf::input)) continue;
    Alarm::check();
    graph_.origins = node.origins;
    try {
      std::ranges::copy(translate(node), values_.begin() + node.id);
    } catch (const Error& error) {
      throw error.at(node.label());
    }
  }
  for (const Output& output : old_.outputs) {
    graph_.origins = output.value->origins;
    graph_.outputs.push_back({output.name,
                              translate_output ? translate_output(output) : (*this)[output.value],
                              output.overwrites ? (*this)[output.overwrites] : Value()});
  }
  return std::move(graph_);
}

Values Rebuild::operands(const Node& old) const {
  Values values;
  for (const Value operand : old.operands) values.push_back((*this)[operand]);
  return values;
}

Values Rebuild::copy(const Node& old) {
  Values values = operands(old);
  if (!values.empty() && std::ranges::all_of(values, constant_of))
    return apply_op(graph_, *old.op, std::move(values), old.attrs);
  return graph_.add(*old.op, std::move(values), old.attrs, old.types).results();
}

Graph decomposed(const Graph& graph, const std::function<bool(const Node&)>& wanted) {
  Rebuild pass(graph);
  bool changed = false;
  Graph next = pass.run([&](const Node& node) {
    if (!node.is(Op::Kind::composite) || !wanted(node)) return pass.copy(node);
    changed = true;
    return node.op->decompose(node.attrs, pass.operands(node));
  });
  return changed ? decomposed(next, wanted) : std::move(next);
}

}  // namespace graft
