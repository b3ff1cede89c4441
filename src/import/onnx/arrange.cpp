// Name checking, topological sorting and dead-node removal, before any size is known.
#include "import/onnx/arrange.h"

#include <unordered_map>
#include <unordered_set>

#include "base/error.h"

namespace graft::onnx {
namespace {

using Names = std::vector<std::string>;

constexpr int no_node = -1;

/// The names that a graph defines, each with the index of its node.
struct Definitions {
  const Definitions* outer;
  std::unordered_map<std::string, int> nodes;

  void define(const std::string& name, int node) {
    if (!nodes.emplace(name, node).second)
      throw bad_input("the name '{}' is defined twice", name).remedy("rename one of the two");
  }
  bool sees(const std::string& name) const {
    return nodes.contains(name) || (outer != nullptr && outer->sees(name));
  }
  int node_of(const std::string& name) const {
    const auto found = nodes.find(name);
    return found == nodes.end() ? no_node : found->second;
  }
};

Error undefined(std::string_view role, const std::string& name) {
  return bad_input("the {} '{}' is not defined by any node, initializer or input", role, name)
      .remedy("check the model with onnx.checker, and export it again");
}

Definitions define_names(GraphProto& graph, const Definitions* outer) {
  Definitions names{outer};
  for (const TensorProto& weight : graph.initializers) names.define(weight.stored.name, no_node);
  std::erase_if(graph.inputs,
                [&](const ValueInfo& x) { return names.nodes.contains(x.port.name); });
  for (const ValueInfo& input : graph.inputs) names.define(input.port.name, no_node);
  for (int i = 0; i < std::ssize(graph.nodes); ++i)
    for (const std::string& output : graph.nodes[i].outputs)
      if (!output.empty()) names.define(output, i);
  return names;
}

/// Depth first, without recursion: a chain of nodes may be longer than the stack is deep.
std::vector<int> sorted_nodes(const GraphProto& graph, const std::vector<Names>& reads,
                              const Definitions& names) {
  enum class Mark { unseen, open, done };
  std::vector<Mark> marks(graph.nodes.size(), Mark::unseen);
  std::vector<int> order;
  std::vector<std::pair<int, size_t>> path;  // A node, and how many of its reads are visited.
  const auto visit = [&](int node) {
    if (node == no_node || marks[node] == Mark::done) return;
    if (marks[node] == Mark::open)
      throw bad_input("it depends on its own result: the graph has a cycle")
          .remedy("check the model with onnx.checker, and export it again")
          .at(graph.nodes[node].origin->str());
    marks[node] = Mark::open;
    path.emplace_back(node, 0);
  };
  for (int root = 0; root < std::ssize(graph.nodes); ++root)
    for (visit(root); !path.empty();) {
      auto& [node, visited] = path.back();
      if (visited < reads[node].size()) {
        visit(names.node_of(reads[node][visited++]));
        continue;
      }
      marks[node] = Mark::done;
      order.push_back(node);
      path.pop_back();
    }
  return order;
}

Names arrange_within(GraphProto& graph, const Definitions* outer);

/// The node's inputs, and what its subgraphs take from around them.
Names names_read(NodeProto& node, const Definitions& names) try {
  Names reads = node.inputs;
  std::erase(reads, "");
  for (const std::string& name : reads)
    if (!names.sees(name)) throw undefined("input", name);
  for (Attribute& attribute : node.attributes)
    if (attribute.graph)
      for (std::string& name : arrange_within(*attribute.graph, &names))
        reads.push_back(std::move(name));
  return reads;
} catch (const Error& error) {
  throw error.at(node.origin->str());
}

/// Gives the names that the graph needs from outside.
Names arrange_within(GraphProto& graph, const Definitions* outer) {
  const Definitions names = define_names(graph, outer);
  std::vector<Names> reads;
  for (NodeProto& node : graph.nodes) reads.push_back(names_read(node, names));
  std::unordered_set<std::string> needed;
  for (const ValueInfo& output : graph.outputs) {
    if (!names.sees(output.port.name)) throw undefined("output", output.port.name);
    needed.insert(output.port.name);
  }

  const std::vector<int> order = sorted_nodes(graph, reads, names);
  std::vector<NodeProto> kept;
  for (auto index = order.rbegin(); index != order.rend(); ++index) {
    NodeProto& node = graph.nodes[*index];
    bool is_needed = false;
    for (std::string& output : node.outputs) {
      if (!needed.contains(output)) output.clear();
      is_needed |= !output.empty();
    }
    if (!is_needed) continue;
    needed.insert(reads[*index].begin(), reads[*index].end());
    kept.push_back(std::move(node));
  }
  graph.nodes.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
  std::erase_if(graph.initializers,
                [&](const TensorProto& weight) { return !needed.contains(weight.stored.name); });
  std::erase_if(needed, [&](const std::string& name) { return names.nodes.contains(name); });
  return {needed.begin(), needed.end()};
}

}  // namespace

void arrange(GraphProto& graph) { arrange_within(graph, nullptr); }

}  // namespace graft::onnx
