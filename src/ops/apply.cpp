#include "ops/apply.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/error.h"
#include "ops/check.h"
#include "ops/elementwise.h"
#include "ops/evaluate.h"
#include "ops/movement.h"

namespace graft {
namespace {

bool has_at_most(const Type& type, int64_t count) {
  return is_static(type.shape) && type.count().constant() <= count;
}

bool has_symbols(const Attrs& attrs) {
  return std::ranges::any_of(attrs, [](const Attr& attr) {
    return std::holds_alternative<Shape>(attr) && !is_static(std::get<Shape>(attr));
  });
}

bool is_small_constant(Value value) {
  return constant_of(value) != nullptr && has_at_most(value.type(), small_count);
}

std::optional<Values> fold_constants(const Node& node) {
  if (!std::ranges::all_of(node.operands, is_small_constant) || has_symbols(node.attrs) ||
      !std::ranges::all_of(node.types, [](const Type& t) { return has_at_most(t, small_count); }))
    return std::nullopt;
  if (node.op->evaluate == nullptr && node.op->decompose == nullptr) return std::nullopt;
  if (node.op->evaluate == nullptr) return node.op->decompose(node.attrs, node.operands);
  std::vector<Tensor> operands;
  for (const Value operand : node.operands) operands.push_back(*constant_of(operand));
  Values results;
  for (const Tensor& result : evaluate_plain(node, {}, operands))
    results.push_back(node.graph->constant(result));
  return results;
}

/// Has the op move tickets about in place of the sizes, and then redeems them.
std::optional<std::vector<Size>> move_sizes(const Node& node, const std::vector<Shape>& contents) {
  std::vector<Size> redeemed;
  std::vector<Tensor> operands;
  for (size_t i = 0; i < contents.size(); ++i) {
    if (node.is(Op::Kind::gather) && i > 0) {
      if (constant_of(node.operands[i]) == nullptr) return std::nullopt;
      operands.push_back(*constant_of(node.operands[i]));
      continue;
    }
    Ints tickets(contents[i].size());
    std::iota(tickets.begin(), tickets.end(), std::ssize(redeemed));
    operands.push_back(tensor_of_integers(DType::i64, evaluate(node.operands[i].shape()), tickets));
    redeemed.insert(redeemed.end(), contents[i].begin(), contents[i].end());
  }
  const Tensor moved(DType::i64, evaluate(node.type().shape));
  node.op->evaluate(node.attrs, operands, std::span(&moved, 1));
  std::vector<Size> result;
  for (const int64_t ticket : integers(moved)) result.push_back(redeemed[ticket]);
  return result;
}

std::vector<Size> combine_sizes(const Node& node, const std::vector<Shape>& contents) {
  const Ints shape = evaluate(node.type().shape);
  std::vector<Size> result;
  Index at(shape.size());
  for (int64_t position = 0; position < count_of(shape); ++position) {
    at = unflatten(position, node.type().shape);
    std::vector<Size> arguments;
    for (size_t i = 0; i < contents.size(); ++i) {
      const Shape& own = node.operands[i].shape();
      arguments.push_back(contents[i][flatten(broadcast_index(own, at), own).constant()]);
    }
    result.push_back(node.op->pointwise->on_sizes(node.graph->symbols(), arguments));
  }
  return result;
}

std::optional<Value> fold_sizes(const Node& node) {
  const Type& type = node.type();
  if (node.operands.empty() || is_float(type.dtype) || !has_at_most(type, most_sizes) ||
      type.count() == 0 || has_symbols(node.attrs))
    return std::nullopt;
  std::vector<Shape> contents;
  for (const Value operand : node.operands) {
    std::optional<Shape> known = known_sizes(operand);
    if (!known) return std::nullopt;
    contents.push_back(std::move(*known));
  }
  std::optional<std::vector<Size>> result;
  if (node.is(Op::Kind::movement) || node.is(Op::Kind::gather)) result = move_sizes(node, contents);
  if (node.op->pointwise != nullptr && node.op->pointwise->on_sizes != nullptr)
    result = combine_sizes(node, contents);
  if (!result) return std::nullopt;

  // Sizes do not wrap around, so they stand for narrower integers only while they fit.
  Symbols& symbols = node.graph->symbols();
  for (Size& size : *result) {
    if (type.dtype == DType::boolean) size = symbols.equal(size, 0) ? 0 : 1;
    const auto top = static_cast<int64_t>(std::min<Wide>(highest(type.dtype), INT64_MAX));
    if (!symbols.less_equal(static_cast<int64_t>(lowest(type.dtype)), size) ||
        !symbols.less_equal(size, top))
      return std::nullopt;
  }
  return sizes(*node.graph, *result, evaluate(type.shape), type.dtype);
}

}  // namespace

Values apply_op(Graph& graph, const Op& op, Values operands, Attrs attrs) {
  const Node& node = graph.add(op, std::move(operands), std::move(attrs));
  if (std::optional<Values> folded = fold_constants(node)) return std::move(*folded);
  if (const std::optional<Value> folded = fold_sizes(node)) return {*folded};
  return node.results();
}

Value apply_op(const Op& op, Values operands, Attrs attrs) {
  Graph& graph = operands.at(0).graph();
  return apply_op(graph, op, std::move(operands), std::move(attrs)).at(0);
}

Value scalar(Graph& graph, DType dtype, double number) {
  return graph.constant(tensor_of(dtype, {}, {number}));
}

Value sizes(Graph& graph, const std::vector<Size>& contents, const Ints& shape, DType dtype) {
  if (is_static(contents))
    return graph.constant(tensor_of_integers(dtype, shape, evaluate(contents)));
  if (is_float(dtype)) return cast(sizes(graph, contents, shape), dtype);
  return graph.add(SizeList::op, {}, {contents, shape, dtype});
}

std::optional<double> known_scalar(Value value) {
  while (value->is(Broadcast::op) || value->is(Reshape::op)) value = value->operands[0];
  if (!is_small_constant(value) || value.type().count() == 0) return std::nullopt;
  const Tensor& tensor = *constant_of(value);
  // Equal elements make the bytes equal to themselves shifted by one element.
  const std::string_view bytes = bytes_of(tensor);
  if (!bytes.starts_with(bytes.substr(element_bytes(tensor.dtype())))) return std::nullopt;
  double number = 0;
  read_elements(tensor.dtype(), tensor.data(), std::span(&number, 1));
  if (!is_float(tensor.dtype()) && std::abs(number) >= 0x1p53) return std::nullopt;
  return number;
}

std::optional<std::vector<Size>> known_sizes(Value value) {
  if (value->is(SizeList::op)) return value->as<SizeList>().contents;
  if (is_float(value.dtype())) return std::nullopt;
  if (has_at_most(value.type(), 0)) return Shape();
  if (!is_small_constant(value)) return std::nullopt;
  const std::vector<Wide> numbers = elements<Wide>(*constant_of(value));
  if (std::ranges::any_of(numbers, [](Wide n) { return n > INT64_MAX; })) return std::nullopt;
  return shape_of(Ints(numbers.begin(), numbers.end()));
}

std::optional<Tensor> known_tensor(Value value) {
  std::map<int, const Node*> needed;
  for (std::vector<const Node*> pending = {&value.node()}; !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    if (node->is(leaf::input) || node->is(Op::Kind::collective)) return std::nullopt;
    if (needed.emplace(node->id, node).second)
      for (const Value operand : node->operands) pending.push_back(&operand.node());
  }

  Symbols& symbols = value.graph().symbols();
  std::map<int, Tensor> tensors;
  for (const auto& [id, node] : needed) {
    // With no inputs, every symbolic size comes from an attribute.
    for (const Attr& attr : node->attrs)
      if (const auto* shape = std::get_if<Shape>(&attr))
        for (const Size& size : *shape) symbols.specialise(size);
    std::vector<Tensor> operands;
    for (const Value operand : node->operands) operands.push_back(tensors.at(operand.id()));
    std::vector<Tensor> results;
    if (node->is(leaf::constant)) {
      results = {*constant_of(*node)};
    } else if (node->op->evaluate != nullptr) {
      results = evaluate_plain(*node, symbols.hints(), operands);
    } else {
      Graph scratch = value.graph().sibling();  // The caller may be walking the value's own.
      Values constants;
      for (const Tensor& operand : operands) constants.push_back(scratch.constant(operand));
      for (const Value result : node->op->decompose(node->attrs, constants))
        results.push_back(known_tensor(result).value());
    }
    for (const Value result : node->results()) tensors[result.id()] = results[result.index()];
  }
  return tensors.at(value.id());
}

}  // namespace graft
