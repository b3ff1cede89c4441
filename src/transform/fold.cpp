#include "transform/fold.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "ops/elementwise.h"
#include "ops/evaluate.h"
#include "ops/movement.h"

namespace graft {
namespace {

/// A folded constant may grow up to this size: enough for the masks of a few hundred tokens.
constexpr int64_t harmless_bytes = int64_t{1} << 20;

/// The nodes that the values need and that are not folded yet, by id.
std::map<int, const Node*> ancestry(Values pending, const Folded& folded = {}) {
  std::map<int, const Node*> nodes;
  while (!pending.empty()) {
    const Node& node = pending.back().node();
    pending.pop_back();
    if (!folded.contains(node.id) && nodes.emplace(node.id, &node).second)
      pending.insert(pending.end(), node.operands.begin(), node.operands.end());
  }
  return nodes;
}

/// The results of `last`, and of the nodes on the way to it.
Folded compute(const Node& last, const Folded& shared) {
  Folded tensors;
  if (shared.contains(last.id))
    for (const Value result : last.results()) tensors[result.id()] = shared.at(result.id());
  for (const auto& [id, node] : ancestry({last}, shared)) {
    std::vector<Tensor> operands;
    for (const Value x : node->operands)
      operands.push_back((shared.contains(x.id()) ? shared : tensors).at(x.id()));
    if (node->is(leaf::constant)) {
      tensors[id] = *constant_of(*node);
    } else if (node->is(Reshape::op)) {
      tensors[id] = reshaped(operands[0], evaluate(node->type().shape));
    } else {
      try {
        int next = id;
        for (const Tensor& result : evaluate_plain(*node, {}, operands)) tensors[next++] = result;
      } catch (const Error& error) {
        throw error.at(node->label());
      }
    }
  }
  return tensors;
}

/// The layout that puts an operand's elements where `layout` puts those of its transpose.
Layout before_transpose(const Layout& layout, const Ints& permutation) {
  Ints order = layout.order(static_cast<int>(permutation.size()));
  std::vector<Layout::Block> blocks = layout.blocks();
  for (int64_t& axis : order) axis = permutation[axis];
  for (Layout::Block& block : blocks) block.axis = static_cast<int>(permutation[block.axis]);
  return Layout(order, blocks);
}

bool has_symbols(const Node& node) {
  return !std::ranges::all_of(node.types, is_static, &Type::shape) ||
         std::ranges::any_of(node.attrs, [](const Attr& attr) {
           return std::holds_alternative<Shape>(attr) && !is_static(std::get<Shape>(attr));
         });
}

}  // namespace

Known judge(const Node& node, const std::vector<Known>& known) {
  if (node.is(Op::Kind::leaf)) return node.is(leaf::constant) ? Known::ahead : Known::at_run_time;
  Known least = node.is(Op::Kind::collective) ? Known::at_run_time : Known::ahead;
  for (const Value operand : node.operands) least = std::min(least, known[operand.id()]);
  if (least == Known::at_run_time || has_symbols(node)) return Known::at_run_time;
  // These are there because a kernel wants this very tensor in memory.
  if (node.is(op::copy) || node.op->is_tailored ||
      node.type().bytes().constant() <= harmless_bytes / 16)
    return Known::ahead;
  // The host's plain loops would take far longer over it than a kernel does.
  if (node.is(Op::Kind::contraction)) return Known::at_run_time;
  int64_t bytes = 0;
  for (const Value operand : node.operands) bytes += operand.type().bytes().constant();
  const bool grows = node.type().bytes().constant() > std::max(bytes, harmless_bytes);
  return grows ? Known::cheaper_to_compute : least;
}

void judge_new_nodes(const Graph& graph, std::vector<Known>& known) {
  auto node = std::ranges::lower_bound(graph.nodes(), std::ssize(known), {}, &Node::id);
  for (; node != graph.nodes().end(); ++node)
    known.insert(known.end(), node->types.size(), judge(*node, known));
}

uint64_t fingerprint(Value value) { return hash_mix(value->hash, value.index()); }

std::vector<Tensor> ingredients(const Values& values) {
  std::vector<Tensor> tensors;
  for (const auto& [id, node] : ancestry(values))
    if (node->is(leaf::constant)) tensors.push_back(*constant_of(*node));
  return tensors;
}

Folded fold_shared(const Values& values) {
  const std::map<int, const Node*> nodes = ancestry(values);
  std::map<int, int> readers;
  for (const auto& [id, node] : nodes)
    for (const Value operand : node->operands) ++readers[operand->id];
  for (const Value value : values) ++readers[value->id];
  Folded shared;
  for (const auto& [id, node] : nodes) {
    // Packing reads through these at no cost.
    if (readers[id] < 2 || node->is(leaf::constant) || node->is(op::copy) ||
        (node->is(Transpose::op) && node->operands[0]->is(leaf::constant)))
      continue;
    const Folded tensors = compute(*node, shared);
    shared.insert(tensors.find(id), tensors.end());
  }
  return shared;
}

void fold(Value value, const Tensor& result, const Folded& shared) {
  Layout layout = value.type().layout;
  if (const Tensor* packed = constant_of(value); packed != nullptr && !layout.is_plain())
    return Layout().pack(*packed, result);
  for (; value->is(op::copy) || value->is(Transpose::op); value = value->operands[0])
    if (value->is(Transpose::op)) layout = before_transpose(layout, value->as<Transpose>().order);
  if (result.count() == 0) return;
  layout.pack(compute(value.node(), shared).at(value.id()), result);
  for (const auto& [id, node] : ancestry({value}, shared))
    if (const Tensor* read = constant_of(*node)) drop_pages(read->data(), read->bytes());
}

}  // namespace graft
