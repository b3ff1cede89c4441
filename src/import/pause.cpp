#include "import/pause.h"

#include <algorithm>
#include <set>

#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft {
namespace {

bool is_known(Value x) { return x->is(leaf::constant) || x->is(SizeList::op); }

/// Whether it becomes a list of sizes once its operands are, and takes no more elements to reveal.
bool is_size_arithmetic(const Node& node) {
  const Pointwise* pointwise = node.op->pointwise;
  if (!node.is(Op::Kind::movement) && (pointwise == nullptr || pointwise->on_sizes == nullptr))
    return false;
  return is_static(node.type().shape) && std::ranges::all_of(node.operands, [&](Value x) {
           return !is_float(x.dtype()) && is_static(x.shape()) &&
                  (is_known(x) || x.type().count().constant() <= node.type().count().constant());
         });
}

/// Whether it depends on an input or on a symbol.
bool varies(Value x) {
  const auto is_symbolic = [](const Attr& attr) {
    return std::holds_alternative<Shape>(attr) && !is_static(std::get<Shape>(attr));
  };
  std::set<int> seen;
  for (Values pending = {x}; !pending.empty();) {
    const Node& node = pending.back().node();
    pending.pop_back();
    if (node.is(leaf::constant) || !seen.insert(node.id).second) continue;
    if (node.is(Op::Kind::leaf) || std::ranges::any_of(node.attrs, is_symbolic)) return true;
    pending.insert(pending.end(), node.operands.begin(), node.operands.end());
  }
  return false;
}

}  // namespace

Values unknowns_behind(Value x) {
  if (!varies(x)) return {};
  // A condition has two values, where the sizes behind it have many.
  if (x.dtype() == DType::boolean) return {x};
  Values unknowns;
  std::set<int> seen;
  for (Values pending = {x}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (is_known(next) || !seen.insert(next.id()).second) continue;
    if (is_size_arithmetic(next.node())) {
      pending.insert(pending.end(), next->operands.begin(), next->operands.end());
    } else {
      unknowns.push_back(next);
    }
  }
  return unknowns;
}

}  // namespace graft
