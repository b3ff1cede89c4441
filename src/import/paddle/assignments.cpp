// From variables that are assigned to, as Paddle has them, to values that are defined once.
#include <map>
#include <set>

#include "base/format.h"
#include "import/paddle/program.h"

namespace graft::paddle {
namespace {

void add_assigned(const NodeProto& node, std::set<std::string>& names) {
  for (const Attribute& attribute : node.attributes)
    if (attribute.graph)
      for (const NodeProto& inner : attribute.graph->nodes) {
        names.insert(inner.outputs.begin(), inner.outputs.end());
        add_assigned(inner, names);
      }
}

class Renaming {
 public:
  /// `outer` is the block around it. The first assignment of all keeps the variable's name.
  Renaming(std::map<std::string, int>& counts, const Renaming* outer)
      : counts_(counts), outer_(outer) {}

  void apply(GraphProto& block) {
    for (onnx::TensorProto& weight : block.initializers) assign(weight.stored.name);
    for (onnx::ValueInfo& input : block.inputs) assign(input.port.name);
    for (NodeProto& node : block.nodes) {
      carry_changes(node);
      for (std::string& input : node.inputs) read(input);
      for (Attribute& attribute : node.attributes)
        if (attribute.graph) Renaming(counts_, this).apply(*attribute.graph);
      for (std::string& output : node.outputs) assign(output);
    }
    for (onnx::ValueInfo& output : block.outputs) read(output.port.name);
  }

 private:
  const std::string* find(const std::string& variable) const {
    if (const auto found = values_.find(variable); found != values_.end()) return &found->second;
    return outer_ != nullptr ? outer_->find(variable) : nullptr;
  }

  void read(std::string& variable) const {
    if (const std::string* value = find(variable)) variable = *value;
  }

  void assign(std::string& variable) {
    if (variable.empty()) return;
    const int count = ++counts_[variable];
    std::string& value = values_[variable];
    variable = value = count == 1 ? variable : sformat("{}#{}", variable, count);
  }

  void carry_changes(NodeProto& node) const {
    std::set<std::string> assigned;
    add_assigned(node, assigned);
    for (const std::string& variable : assigned) {
      if (find(variable) == nullptr) continue;
      node.outputs.push_back(variable);
      for (Attribute& block : node.attributes) {
        block.graph->outputs.push_back(named(variable));
        if (block.name != "body") continue;
        block.graph->inputs.push_back(named(variable));
        node.inputs.push_back(variable);
      }
    }
  }

  std::map<std::string, int>& counts_;
  const Renaming* outer_;
  std::map<std::string, std::string> values_;
};

}  // namespace

void name_assignments_apart(GraphProto& graph) {
  std::map<std::string, int> counts;
  Renaming(counts, nullptr).apply(graph);
}

}  // namespace graft::paddle
