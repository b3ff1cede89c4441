#include "transform/transplant.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "ops/apply.h"

namespace graft {

Transplant::Transplant(const Graph& from, Graph& to, std::function<Value(size_t)> input,
                       std::optional<Shape> sizes)
    : from_(from),
      to_(to),
      input_(std::move(input)),
      sizes_(std::move(sizes)),
      values_(from.value_count()) {}

Value Transplant::operator()(Value old) {
  std::map<int, const Node*> missing;
  for (Values pending = {old}; !pending.empty();) {
    const Value x = pending.back();
    pending.pop_back();
    if (!has(x) && missing.emplace(x->id, &x.node()).second)
      pending.insert(pending.end(), x->operands.begin(), x->operands.end());
  }
  for (const auto& [id, node] : missing) std::ranges::copy(copy(*node), values_.begin() + id);
  return values_[old.id()];
}

Type Transplant::type_of(Value old) const {
  return {old.dtype(), sizes_ ? respelled(old.shape(), *sizes_) : old.shape()};
}

Values Transplant::copy(const Node& node) try {
  if (node.is(leaf::input))
    return {input_(std::ranges::lower_bound(from_.inputs(), node.id, {}, &Value::id) -
                   from_.inputs().begin())};
  to_.origins = node.origins;
  if (relabel) relabel(to_.origins);
  if (const Tensor* constant = constant_of(node)) return {to_.constant(*constant)};
  Values operands;
  for (const Value x : node.operands) operands.push_back(values_[x.id()]);
  return apply_op(to_, *node.op, std::move(operands),
                  sizes_ ? respelled(node.attrs, *sizes_) : node.attrs);
} catch (const Error& error) {
  throw error.at(node.label());
}

}  // namespace graft
