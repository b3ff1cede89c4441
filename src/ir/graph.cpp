#include "ir/graph.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/hash.h"

namespace graft {

namespace leaf {
const Op input{{"input", Op::Kind::leaf, {{"name", std::string()}}}};
const Op constant{{"constant", Op::Kind::leaf, {{"value", Tensor()}}}};
}  // namespace leaf

namespace {

constexpr int largest_rank = 32;

uint64_t hash_of(int64_t number) { return static_cast<uint64_t>(number); }
uint64_t hash_of(double number) { return std::bit_cast<uint64_t>(number); }
uint64_t hash_of(DType dtype) { return static_cast<uint64_t>(dtype); }
uint64_t hash_of(const Size& size) { return size.hash(); }
uint64_t hash_of(const std::string& text) { return hash_bytes(text); }
uint64_t hash_of(const Value& value) { return hash_mix(value->hash, value.index()); }
uint64_t hash_of(const Attr& attr);
uint64_t hash_of(const Type& type);

/// A large tensor is known by its address: reading it would bring a mapped file into memory.
uint64_t hash_of(const Tensor& tensor) {
  if (tensor.count() > small_count) return reinterpret_cast<uintptr_t>(tensor.data());
  return hash_bytes(bytes_of(tensor));
}

template <class T>
uint64_t hash_of(const std::vector<T>& items) {
  uint64_t hash = items.size();
  for (const T& item : items) hash = hash_mix(hash, hash_of(item));
  return hash;
}

uint64_t hash_of(const Attr& attr) {
  return std::visit([](const auto& value) { return hash_of(value); }, attr);
}

uint64_t hash_of(const Type& type) {
  return hash_mix(hash_mix(hash_of(type.dtype), hash_of(type.shape)), hash_of(type.layout.str()));
}

Types infer(Symbols& symbols, const Op& op, const Values& operands, const Attrs& attrs) {
  GRAFT_ASSERT(op.infer != nullptr && attrs.size() == op.attributes.size());
  Types types;
  for (const Value operand : operands) types.push_back({operand.dtype(), operand.shape()});
  return op.infer(symbols, attrs, types);
}

void verify(const Graph& graph, const Node& node) {
  for (const Value operand : node.operands)
    if (&operand.graph() != &graph || operand.id() >= node.id)
      throw failure("an operand does not come before it in the same graph");
  if (!std::ranges::equal(node.attrs, node.op->attributes, [](const Attr& attr, const auto& spec) {
        return attr.index() == spec.second.index();
      }))
    throw failure("its attributes are not those of {}", node.op->name);
  for (const Type& type : node.types)
    if (std::cmp_not_equal(type.layout.order(type.rank()).size(), type.rank()))
      throw failure("the layout of {} has another rank", type);
  if (node.is(Op::Kind::leaf)) return;

  auto agree = [&](const Type& a, const Type& b) {
    return a.dtype == b.dtype &&
           std::ranges::equal(a.shape, b.shape, [&](const Size& x, const Size& y) {
             return graph.symbols().simplified(x - y) == 0;
           });
  };
  const Types expected = infer(graph.symbols(), *node.op, node.operands, node.attrs);
  if (!std::ranges::equal(expected, node.types, agree))
    throw failure("it has the type {}, but its rule gives {}", join(node.types), join(expected));
}

}  // namespace

void merge_origins(Origins& into, const Origins& more) {
  for (const auto& origin : more)
    if (std::ranges::find(into, origin) == into.end()) into.push_back(origin);
}

Values Node::results() const {
  Values values;
  for (size_t i = 0; i < types.size(); ++i) values.emplace_back(*this, static_cast<int>(i));
  return values;
}

uint64_t Node::signature() const {
  uint64_t mixed = hash_mix(hash_bytes(op->name), hash_of(attrs));
  for (const Value operand : operands)
    mixed = hash_mix(hash_mix(mixed, hash_of(operand.dtype())), hash_of(operand.shape()));
  return mixed;
}

std::string Node::label() const {
  return origins.empty() ? sformat("{} %{}", op->name, id) : origins.front()->str();
}

const Tensor* constant_of(Value value) {
  return value->is(leaf::constant) ? &std::get<Tensor>(value->attrs.front()) : nullptr;
}

const std::string& leaf_name(Value value) { return std::get<std::string>(value->attrs.at(0)); }

Graph::Graph(std::shared_ptr<Symbols> symbols) : symbols_(std::move(symbols)) {}

Graph::Graph(Graph&& other) noexcept { *this = std::move(other); }

Graph& Graph::operator=(Graph&& other) noexcept {
  outputs = std::move(other.outputs);
  origins = std::move(other.origins);
  symbols_ = std::move(other.symbols_);
  nodes_ = std::move(other.nodes_);
  by_hash_ = std::move(other.by_hash_);
  inputs_ = std::move(other.inputs_);
  value_count_ = other.value_count_;
  for (Node& node : nodes_) node.graph = this;
  return *this;
}

Value Graph::input(std::string name, Type type) {
  return add(leaf::input, {}, {std::move(name)}, {std::move(type)});
}

Value Graph::constant(Tensor tensor) {
  Type type = type_of(tensor);
  return add(leaf::constant, {}, {std::move(tensor)}, {std::move(type)});
}

const Node& Graph::add(const Op& op, Values operands, Attrs attrs) {
  Types types = infer(*symbols_, op, operands, attrs);
  for (const Type& type : types) {
    if (type.rank() > largest_rank)
      throw bad_input("a result would have {} axes: the limit is {}", type.rank(), largest_rank);
    count_of(evaluate(type.shape, symbols_->hints()));  // Refuses absurd sizes.
  }
  return add(op, std::move(operands), std::move(attrs), std::move(types));
}

template <class Test>
Graph::Entry& Graph::find(uint64_t hash, Test is_it) {
  for (uint64_t at = hash;; ++at)
    if (Entry& entry = by_hash_[at & (by_hash_.size() - 1)];
        entry.node == nullptr || (entry.hash == hash && is_it(*entry.node)))
      return entry;
}

void Graph::make_room() {
  if (2 * nodes_.size() < by_hash_.size()) return;
  for (const Entry& old :
       std::exchange(by_hash_, std::vector<Entry>(std::max<size_t>(4 * by_hash_.size(), 16))))
    if (old.node != nullptr) find(old.hash, [](const Node&) { return false; }) = old;
}

const Node& Graph::add(const Op& op, Values operands, Attrs attrs, Types types) {
  const uint64_t hash = hash_mix(hash_mix(hash_bytes(op.name), hash_of(operands)),
                                 hash_mix(hash_of(attrs), hash_of(types)));
  make_room();
  Entry& entry = find(hash, [&](const Node& twin) {
    return twin.is(op) && twin.operands == operands && twin.types == types &&
           !twin.is(Op::Kind::collective);
  });
  if (entry.node != nullptr) return *entry.node;
  const Node& node = nodes_.emplace_back(Node{&op, std::move(operands), std::move(attrs),
                                              std::move(types), origins, this, value_count_, hash});
  value_count_ += static_cast<int>(node.types.size());
  entry = {hash, &node};
  if (node.is(leaf::input)) inputs_.emplace_back(node);
  return node;
}

bool is_used(const Node& node, const std::vector<int>& uses) {
  return std::ranges::any_of(std::span(uses).subspan(node.id, node.types.size()), std::identity());
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(static_cast<size_t>(graph.value_count()));
  for (const Output& output : graph.outputs) {
    ++uses[output.value.id()];
    if (output.overwrites) ++uses[output.overwrites.id()];
  }
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (node->is(Op::Kind::collective) && uses[node->id] == 0) ++uses[node->id];
    if (is_used(*node, uses))
      for (const Value operand : node->operands) ++uses[operand.id()];
  }
  return uses;
}

void verify(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    try {
      verify(graph, node);
    } catch (const Error& error) {
      throw error.at(node.label());
    }
  }
  for (const Output& output : graph.outputs) {
    if (!output.value || &output.value.graph() != &graph)
      throw failure("the output '{}' is not a value of its graph", output.name);
    const Value state = output.overwrites;
    if (state && (!state->is(leaf::input) || state.type() != output.value.type()))
      throw failure("the output '{}' can only overwrite an input of its own type, {}", output.name,
                    output.value.type());
  }
}

}  // namespace graft
