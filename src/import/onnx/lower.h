// From nested graphs and functions to one list of instructions.
#pragma once

#include "import/onnx/code.h"

namespace graft::onnx {

/// The graphs must be arranged, and every op must have a translator or a function.
Code lower(const ModelProto& model);

class Lowering;

/// A node with subgraphs, as the function that spells it out in instructions sees it.
class Expansion : public Attributes {
 public:
  Expansion(const Instruction& node, const NodeProto& proto, Lowering& lowering)
      : Attributes(node.attributes), node(node), proto_(proto), lowering_(lowering) {}

  bool wants_output(size_t index) const {
    return index < proto_.outputs.size() && !proto_.outputs[index].empty();
  }

  /// Adds the nodes of a subgraph, and gives its outputs.
  Variables inlined(const GraphProto& graph, const Variables& inputs = {});
  /// Adds an op with one result.
  Variable emit(Variables inputs, std::function<Item(Call&)> translate);

  // These give the jump's position.
  size_t jump(const Variables& passed) { return jump_unless(absent, passed); }
  size_t jump_unless(Variable condition, const Variables& passed);
  /// Adds the label that these jumps go to, and gives what they pass.
  Variables label(std::initializer_list<size_t> jumps);
  /// Repeats `body`, which gets what the last round gave. Its way out is a jump.
  void repeat(const Variables& first, const std::function<Variables(const Variables&)>& body);

  const Instruction& node;

 private:
  Variables add(Instruction instruction, size_t outputs);

  const NodeProto& proto_;
  Lowering& lowering_;
};

}  // namespace graft::onnx
