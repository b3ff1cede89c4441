#include "compile/precision/early.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/norm.h"
#include "ops/widening.h"

namespace graft {

std::vector<bool> find_early_products(const Graph& graph) {
  constexpr int shortest_chain = 32;
  std::vector<int> chains(graph.value_count());  // The most products from here on.
  int longest = 0;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (node->is(LayerNorm::op) || node->is(RmsNorm::op)) continue;
    const int chain = chains[node->id] += node->is(Op::Kind::contraction) ? 1 : 0;
    longest = std::max(longest, chain);
    for (const Value operand : node->operands)
      chains[operand->id] = std::max(chains[operand->id], chain);
  }
  std::vector<bool> is_early(chains.size());
  for (const Node& node : graph.nodes())
    is_early[node.id] = node.is(Op::Kind::contraction) && longest >= shortest_chain &&
                        10 * chains[node.id] > 9 * longest;
  return is_early;
}

Value split_product(const Node& model, Value a, Value b, DType half) {
  auto product = [&](Value x, Value y) {
    return apply_op(*widening_form(*model.op), {cast(x, half), cast(y, half)}, model.attrs);
  };
  auto leftover = [&](Value x) { return x - cast(cast(x, half), DType::f32); };
  Value sum = product(a, b);
  if (a.dtype() != half) sum = sum + product(leftover(a), b);
  if (b.dtype() != half) sum = sum + product(a, leftover(b));
  return sum;
}

}  // namespace graft
