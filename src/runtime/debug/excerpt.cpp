#include "runtime/debug/excerpt.h"

#include <algorithm>

#include "base/error.h"
#include "compile/precision/narrow.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/widening.h"
#include "transform/rebuild.h"
#include "transform/transplant.h"

namespace graft {
namespace {

Value wide(Value x) { return is_half(x.dtype()) ? cast(x, DType::f32) : x; }

bool rounds(const Node& node) {
  if (!is_float(node.type().dtype)) return false;
  return node.is(Op::Kind::contraction) || node.is(op::reduce_sum) || node.is(op::add) ||
         node.is(op::sub) || node.is(op::mul) || node.is(op::div) ||
         (node.op->pointwise != nullptr && node.op->pointwise->is_approximate);
}

}  // namespace

Graph excerpt(const Values& cuts, const Values& outputs, std::span<const int64_t> symbols,
              const std::function<const Tensor*(size_t)>& constant) {
  Graph part;
  Transplant copy(
      outputs.at(0).graph(), part, [](size_t) -> Value { throw failure("an input was not cut"); },
      Shape(symbols.begin(), symbols.end()));
  for (size_t i = 0; i < cuts.size(); ++i) {
    const Tensor* elements = constant ? constant(i) : nullptr;
    copy.set(cuts[i], elements != nullptr ? part.constant(*elements)
                                          : part.input(sformat("x{}", part.inputs().size()),
                                                       copy.type_of(cuts[i])));
  }
  for (const Value output : outputs)
    part.outputs.push_back({sformat("y{}", part.outputs.size()), copy(output)});
  return part;
}

Graph widened(const Graph& graph) {
  const Graph plain =
      decomposed(graph, [](const Node& node) { return node.op->is_tailored || is_widening(node); });
  Rebuild pass(plain);
  return pass.run([&](const Node& node) -> Values {
    Values operands = pass.operands(node);
    if (const DType to = node.type().dtype; node.is(op::cast) && is_half(to)) {
      const Value exact = cast(operands[0], DType::f32), rounded = wide(cast(exact, to));
      if (is_written_cast(node)) return {rounded};
      return {select(less(abs(exact), to == DType::f16 ? 65504 : 3e38), rounded, exact)};
    }
    if (node.is(op::cast)) return {cast(operands[0], node.type().dtype)};
    if (node.is(op::bitcast)) operands[0] = cast(operands[0], node.operands[0].dtype());
    Values results = node.is(Op::Kind::leaf)
                         ? pass.copy(node)
                         : apply_op(pass.graph(), *node.op, operands, node.attrs);
    std::ranges::transform(results, results.begin(), wide);
    return results;
  });
}

Graph with_noise(const Graph& graph) {
  const Graph parts = decomposed(graph, [](const Node&) { return true; });
  Rebuild pass(parts);
  for (const Value input : parts.inputs()) pass.copy(input.node());
  const Value noise = pass.graph().input("noise", {DType::f64, {parts.value_count()}});
  return pass.run([&](const Node& node) {
    Values results = pass.copy(node);
    if (rounds(node))
      results[0] = results[0] * cast(reshape(slice(noise, 0, node.id, 1), {}), node.type().dtype);
    return results;
  });
}

Graph with_all_outputs(const Graph& graph) {
  Graph all = graph.sibling();
  Transplant copy(graph, all, {});
  for (const Value input : graph.inputs())
    copy.set(input, all.input(leaf_name(input), input.type()));
  for (const Node& node : graph.nodes())
    for (const Value result : node.is(Op::Kind::leaf) ? Values() : node.results())
      all.outputs.push_back({sformat("%{}", result.id()), copy(result)});
  return all;
}

}  // namespace graft
