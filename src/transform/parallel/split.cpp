#include "transform/parallel/split.h"

#include <algorithm>

#include "base/error.h"
#include "ops/contraction.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/norm.h"

namespace graft {
namespace {

/// Nothing, unless it leaves no remainder at any size.
std::optional<Size> quotient(const Symbols& symbols, const Size& a, const Size& b) {
  const Size dividend = symbols.simplified(a), divisor = symbols.simplified(b);
  if (symbols.hint(divisor) == 0) return std::nullopt;
  const Size result = floor_div(dividend, divisor);
  return result * divisor == dividend ? std::optional(result) : std::nullopt;
}

Size before(Value x, int64_t axis) { return product(std::span(x.shape()).first(axis)); }

/// For operands that line up with the result's last axes, and may stretch.
Splits lined_up(const Node& node, const Split& split) {
  Splits splits;
  for (const Value x : node.operands) {
    const int64_t axis = split.axis - (node.type().rank() - x.rank());
    splits.push_back(axis < 0 || x.dim(axis) == 1 ? std::nullopt
                                                  : std::optional(Split{axis, split.groups}));
  }
  return splits;
}

/// In row-major order, the ranks take turns as often before as after.
std::optional<Splits> of_reshape(const Node& node, const Split& split, int64_t parts) {
  const Value x = node.operands[0];
  const Size turns = before(node, split.axis) * split.groups;
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (const auto groups = quotient(x.graph().symbols(), turns, before(x, axis));
        groups && can_split(x, {axis, *groups}, parts))
      return Splits{Split{axis, *groups}};
  return std::nullopt;
}

std::optional<Splits> of_slice(const Node& node, const Split& split) {
  const auto [starts, shape, steps] = node.as<Slice>();
  const Symbols& symbols = node.graph->symbols();
  const auto times = quotient(symbols, node.operands[0].dim(split.axis), shape[split.axis]);
  if (!times || steps[split.axis] != 1 || !quotient(symbols, starts[split.axis], shape[split.axis]))
    return std::nullopt;
  return Splits{Split{split.axis, split.groups * *times}};
}

/// It can be computed in parts if all of its decomposition can.
std::optional<Splits> of_composite(const Node& node, const Split& split, int64_t parts) {
  const auto is_shape = [](const Attr& attr) { return std::holds_alternative<Shape>(attr); };
  // In training, a batch norm has three results.
  if (node.op->decompose == nullptr || node.is(BatchNorm::op) ||
      std::ranges::any_of(node.attrs, is_shape))
    return std::nullopt;
  Graph graph = node.graph->sibling();
  for (const Value x : node.operands) graph.input(std::to_string(graph.value_count()), x.type());
  const Value result = node.op->decompose(node.attrs, Values(graph.inputs()))[0];
  graph.outputs = {{"", result}};
  Splits splits(node.operands.size());
  const Extent extent({result}, {split}, parts, count_uses(graph),
                      std::vector<bool>(graph.value_count()));
  for (const Extent::Border& border : extent.borders) {
    if (!border.value->is(leaf::input) || !border.is_only_use) return std::nullopt;
    splits[border.value.id()] = border.split;
  }
  return splits;
}

/// How the operands must be split for the result to be. Nothing, if there is no such way.
std::optional<Splits> of_operands(const Node& node, const Split& split, int64_t parts) {
  if (node.types.size() > 1) return std::nullopt;
  if (node.is(Op::Kind::composite)) return of_composite(node, split, parts);
  if (node.is(Reshape::op)) return of_reshape(node, split, parts);
  if (node.is(Slice::op)) return of_slice(node, split);
  if (node.is(Transpose::op))
    return Splits{Split{node.as<Transpose>().order[split.axis], split.groups}};

  Splits splits = lined_up(node, split);
  if (node.is(MatMul::op)) {
    if (split.axis == node.type().rank() - 1) splits[0].reset();
    if (split.axis == node.type().rank() - 2) splits[1].reset();
    return splits;
  }
  if (node.is(Gather::op) && node.as<Gather>().axis == split.axis) splits[0].reset();
  const bool keeps_axis = node.is(Op::Kind::elementwise) || node.is(Op::Kind::reduce) ||
                          node.is(Gather::op) || node.is(Broadcast::op) ||
                          (node.is(Concat::op) && node.as<Concat>().axis != split.axis);
  return keeps_axis ? std::optional(splits) : std::nullopt;
}

}  // namespace

bool can_split(Value x, const Split& split, int64_t parts) {
  return quotient(x.graph().symbols(), x.dim(split.axis), split.groups * parts).has_value();
}

Shape part_shape(Value whole, const Split& split, int64_t parts) {
  Shape shape = whole.shape();
  shape[split.axis] = floor_div(whole.graph().symbols().simplified(shape[split.axis]), parts);
  return shape;
}

Value own_part(Value whole, const Split& split, const Group& group) {
  const Shape shape = part_shape(whole, split, group.size());
  const Size run = floor_div(shape[split.axis], whole.graph().symbols().simplified(split.groups));
  Shape grouped = whole.shape();
  grouped[split.axis] = run * group.size();
  grouped.insert(grouped.begin() + split.axis, split.groups);
  return reshape(slice(reshape(whole, grouped), split.axis + 1, run * group.self, run), shape);
}

Value joined_parts(Value part, const Split& split, const Group& group) {
  const Size turns = before(part, split.axis) * split.groups;
  const Size run = floor_div(product(std::span(part.shape()).subspan(split.axis)), split.groups);
  Shape shape = part.shape();
  shape[split.axis] = shape[split.axis] * group.size();
  return reshape(swap_axes(all_gather(reshape(part, {1, turns, run}), group), 0, 1), shape);
}

Extent::Extent(const Values& values, const Splits& splits, int64_t parts,
               const std::vector<int>& uses, const std::vector<bool>& taken) {
  struct Demand {
    Value value;
    Split split;
    int count = 0;  ///< Of the readers that want it so.
  };
  std::map<int, Demand, std::greater<>> pending;  // All of a value's readers come before it.
  const auto demand = [&](const Values& some, const Splits& how) {
    for (size_t i = 0; i < some.size(); ++i)
      if (const std::optional<Split>& split = how[i]) {
        Demand& first = pending.try_emplace(some[i].id(), Demand{some[i], *split}).first->second;
        first.count += first.split == *split ? 1 : 0;
      }
  };
  for (demand(values, splits); !pending.empty();) {
    const auto [value, split, count] = pending.extract(pending.begin()).mapped();
    const bool is_only_use = count == uses[value.id()];
    const std::optional<Splits> operands =
        is_only_use && !taken[value->id] ? of_operands(value.node(), split, parts) : std::nullopt;
    if (!operands) {
      borders.push_back({value, split, is_only_use});
      continue;
    }
    inner.push_back({&value.node(), split, *operands});
    demand(value->operands, *operands);
  }
}

Value compute_part(const Extent::Inner& inner, Values operands, int64_t parts) {
  const Node& node = *inner.node;
  const Shape shape = part_shape(node, inner.split, parts);
  if (node.is(Reshape::op) || node.is(Broadcast::op))
    return apply_op(*node.op, std::move(operands), {shape});
  if (!node.is(Slice::op)) return apply_op(*node.op, std::move(operands), node.attrs);
  Slice whole = node.as<Slice>();
  Size& start = whole.starts[inner.split.axis];
  start = floor_div(node.graph->symbols().simplified(start), parts);
  return slice(operands[0], whole.starts, shape, whole.steps);
}

}  // namespace graft
