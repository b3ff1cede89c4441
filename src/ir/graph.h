// The graph: pure SSA. Nodes never change, and a pass builds a new graph from the old.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "ir/op.h"

namespace graft {

class Graph;

/// One result of a node.
class Value {
 public:
  Value() = default;
  Value(const Node& node, int index = 0) : node_(&node), index_(index) {}  // NOLINT

  explicit operator bool() const { return node_ != nullptr; }
  const Node& node() const { return *node_; }
  const Node* operator->() const { return node_; }
  int index() const { return index_; }
  /// Numbers the values of a graph, from 0.
  int id() const;
  Graph& graph() const;

  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  const Size& dim(int64_t axis) const { return type().dim(axis); }

  bool operator==(const Value&) const = default;

 private:
  const Node* node_ = nullptr;
  int index_ = 0;
};

using Values = std::vector<Value>;

/// A node of the user's model. Messages and reports speak of these.
struct Origin {
  std::string op;
  std::string name;
  bool keeps_types = false;  ///< Whatever the precision: a loss, or an optimiser's update.
  /// Of a step with micro-batches: n in the forward pass of the nth, and -n in its sums of
  /// gradients.
  int64_t pass = 0;
  bool is_gradient = false;

  std::string str() const {
    return sformat("{}{} '{}'", is_gradient ? "the gradient of " : "", op, name);
  }
};

using Origins = std::vector<std::shared_ptr<const Origin>>;

/// Adds those that are new.
void merge_origins(Origins& into, const Origins& more);

struct Node {
  const Op* op;
  Values operands;
  Attrs attrs;
  Types types;
  Origins origins;
  Graph* graph = nullptr;
  int id = 0;  ///< That of its first result.
  /// Of the whole computation that ends here. The same in every graph.
  uint64_t hash = 0;

  bool is(const Op& other) const { return op == &other; }
  bool is(Op::Kind kind) const { return op->kind == kind; }
  template <class T>
  T as() const {
    return read_attrs<T>(attrs);
  }
  const Type& type() const { return types[0]; }
  Values results() const;
  int64_t pass() const { return origins.empty() ? 0 : origins.front()->pass; }
  /// A hash of the op, its attributes and its operands' types, without their layouts.
  uint64_t signature() const;
  /// "Conv 'stem'", in the user's words if there are any.
  std::string label() const;
};

namespace leaf {
extern const Op input;  ///< Its attribute is its name.
extern const Op constant;
}  // namespace leaf

/// Constants up to this many elements are compared by content, and folded as soon as they meet.
constexpr int64_t small_count = 4096;

/// Null unless `value` is a constant.
const Tensor* constant_of(Value value);
const std::string& leaf_name(Value value);

struct Output {
  std::string name;
  Value value;
  /// Mutation: an input that the caller gives up for this value, which may then take its memory.
  Value overwrites;
};

class Graph {
 public:
  explicit Graph(std::shared_ptr<Symbols> symbols = std::make_shared<Symbols>());
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;

  Value input(std::string name, Type type);
  Value constant(Tensor tensor);
  /// Applies the op's type rule. An equal node is reused.
  const Node& add(const Op& op, Values operands, Attrs attrs = {});
  /// The same, with the types taken on trust. `verify` checks them.
  const Node& add(const Op& op, Values operands, Attrs attrs, Types types);

  /// Operands come before their users.
  const std::deque<Node>& nodes() const { return nodes_; }
  const Values& inputs() const { return inputs_; }
  int value_count() const { return value_count_; }
  Symbols& symbols() const { return *symbols_; }
  /// An empty graph over the same symbols.
  Graph sibling() const { return Graph(symbols_); }

  std::vector<Output> outputs;
  /// What the nodes added from now on came from.
  Origins origins;

 private:
  struct Entry {
    uint64_t hash = 0;
    const Node* node = nullptr;
  };

  /// The first entry for this hash that is empty, or whose node `is_it`.
  template <class Test>
  Entry& find(uint64_t hash, Test is_it);
  void make_room();

  std::shared_ptr<Symbols> symbols_;
  std::deque<Node> nodes_;
  /// Open addressing. A map's entries would be freed in random order, and scatter the heap.
  std::vector<Entry> by_hash_;
  Values inputs_;
  int value_count_ = 0;
};

/// For each value, how often it is an output, or an operand on the way to one or to a collective.
std::vector<int> count_uses(const Graph& graph);
bool is_used(const Node& node, const std::vector<int>& uses);

/// Throws if a node's operands, attributes or types break its op's rule.
void verify(const Graph& graph);

inline int Value::id() const { return node_->id + index_; }
inline Graph& Value::graph() const { return *node_->graph; }
inline const Type& Value::type() const { return node_->types[index_]; }

}  // namespace graft
