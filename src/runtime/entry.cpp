#include "runtime/entry.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "ops/apply.h"

namespace graft {
namespace {

using Role = Entry::Slot::Role;

/// A revealed element, as `offset + sign * symbol`: a symbol is never negative.
struct Number {
  int64_t offset, sign, symbol;
};

/// Empty unless the tensor can stand for a list of sizes.
std::vector<Number> as_numbers(const Tensor& tensor) {
  if (tensor.count() > most_sizes || tensor.dtype() == DType::boolean ||
      tensor.dtype() == DType::u64)
    return {};
  const auto is_whole = [](double x) {
    return !std::signbit(x) && x < 0x1p24 && x == std::floor(x);
  };
  if (is_float(tensor.dtype()) && !std::ranges::all_of(elements<double>(tensor), is_whole))
    return {};
  // Numbers beyond this say "to the end", and leave no room for arithmetic.
  constexpr int64_t endless = INT32_MAX;
  std::vector<Number> numbers;
  for (const int64_t n : integers(tensor))
    numbers.push_back(n >= endless || n <= -endless ? Number{n, 0, 0}
                      : n < 0                       ? Number{-1, -1, -1 - n}
                                                    : Number{0, 1, n});
  return numbers;
}

bool is_open(const Port& port, size_t axis) { return !port.ranked || port.shape[axis].size < 0; }

/// Hands out the symbols in the order in which `Arrival` lists them.
class Leaves {
 public:
  Leaves(Graph& graph, const Shape& symbols, size_t first)
      : graph_(graph), symbols_(symbols), next_(first) {}

  Value revealed(const Tensor& tensor, const Type& type) {
    for (const Size& size : respelled(type.shape, symbols_)) graph_.symbols().specialise(size);
    Shape contents;
    for (const Number& number : as_numbers(tensor))
      contents.push_back(symbols_[next_++] * number.sign + number.offset);
    // The tensor may be the caller's.
    if (contents.empty()) return graph_.constant(cloned(tensor));
    return sizes(graph_, contents, tensor.shape(), tensor.dtype());
  }

  Value open(const Tensor& tensor, const Port& port) {
    Shape shape = shape_of(tensor.shape());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!is_open(port, axis)) continue;
      shape[axis] = symbols_[next_++];
      if (!port.ranked || port.shape[axis].name.empty()) continue;
      // A shared name is only a promise, which the guard checks.
      const Size& namesake = by_name_.try_emplace(port.shape[axis].name, shape[axis]).first->second;
      if (graph_.symbols().hint(namesake) == tensor.shape()[axis])
        graph_.symbols().equal(namesake, shape[axis]);
    }
    return graph_.input(port.name, {tensor.dtype(), shape});
  }

 private:
  Graph& graph_;
  const Shape& symbols_;
  size_t next_;
  std::map<std::string, Size> by_name_;
};

}  // namespace

Entry first_entry(const std::vector<Port>& inputs) {
  Entry entry;
  for (size_t i = 0; i < inputs.size(); ++i) {
    entry.slots.push_back({.role = Role::open, .port = inputs[i]});
    entry.state.variables[static_cast<Variable>(i)] = Held{i};
  }
  return entry;
}

Arrival::Arrival(const Entry& entry, const Frame& frame) : symbols(frame.symbols) {
  const auto note = [&](auto... numbers) {
    for (const int64_t number : {static_cast<int64_t>(numbers)...})
      form.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  note(entry.hash);
  for (size_t i = 0; i < entry.slots.size(); ++i) {
    const Entry::Slot& slot = entry.slots[i];
    const Tensor* tensor = std::get_if<Tensor>(&frame.slots[i]);
    if (tensor == nullptr) {
      note(-1);
    } else if (slot.role == Role::open) {
      note(tensor->dtype(), tensor->shape().size());
      for (size_t axis = 0; axis < tensor->shape().size(); ++axis)
        if (is_open(slot.port, axis)) symbols.push_back(tensor->shape()[axis]);
    } else if (slot.role == Role::revealed) {
      const std::vector<Number> numbers = as_numbers(*tensor);
      note(tensor->count(), numbers.size());
      if (numbers.empty()) form += bytes_of(*tensor);
      for (const Number& number : numbers) {
        note(number.offset, number.sign);
        symbols.push_back(number.symbol);
      }
    }
  }
}

State enter(const Entry& entry, const Frame& frame, const Shape& symbols, Graph& graph,
            std::vector<size_t>& inputs) {
  Values values(static_cast<size_t>(entry.graph.value_count()));
  Values opened(entry.slots.size());
  Leaves leaves(graph, symbols, frame.symbols.size());
  for (size_t i = 0; i < entry.slots.size(); ++i) {
    const auto& [role, value, port] = entry.slots[i];
    const Tensor* tensor = std::get_if<Tensor>(&frame.slots[i]);
    if (tensor == nullptr) continue;
    if (role != Role::revealed) inputs.push_back(i);
    if (role == Role::open) opened[i] = leaves.open(*tensor, port);
    if (role == Role::revealed) values[value.id()] = leaves.revealed(*tensor, value.type());
    if (role == Role::typed)
      values[value.id()] =
          graph.input(leaf_name(value), {value.dtype(), respelled(value.shape(), symbols)});
  }

  const auto moved = [&](Values old) {
    for (Value& value : old) value = values[value.id()];
    return old;
  };
  for (const Node& node : entry.graph.nodes()) {
    if (node.is(leaf::input)) continue;
    graph.origins = node.origins;
    const Attrs attrs = respelled(node.attrs, symbols);
    try {
      std::ranges::copy(node.is(leaf::constant)
                            ? Values{graph.constant(*constant_of(node))}
                            : apply_op(graph, *node.op, moved(node.operands), attrs),
                        values.begin() + node.id);
    } catch (const Error& error) {
      throw error.at(node.label());
    }
  }

  State state = entry.state;
  for (auto& [variable, item] : state.variables) {
    if (Value* value = std::get_if<Value>(&item)) *value = values[value->id()];
    if (Values* list = std::get_if<Values>(&item)) *list = moved(*list);
    if (const Held* held = std::get_if<Held>(&item); held != nullptr && opened[held->slot])
      item = opened[held->slot];
  }
  return state;
}

}  // namespace graft
