#include "export/onnx.h"

#include <algorithm>

#include "base/error.h"
#include "export/onnx_forms.h"
#include "ops/apply.h"
#include "ops/elementwise.h"
#include "ops/marks.h"
#include "transform/fold.h"
#include "transform/rebuild.h"

namespace graft {
namespace {

using exporting::Message;
using exporting::Name;
using exporting::Names;

/// The names of a model's inputs and outputs.
struct Ports {
  Names inputs, outputs;

  std::set<Name> all() const {
    std::set<Name> names(inputs.begin(), inputs.end());
    names.insert(outputs.begin(), outputs.end());
    return names;
  }
};

Ports numbered_ports(const Region& region) {
  Ports ports;
  for (size_t i = 0; i < region.inputs.size(); ++i) ports.inputs.push_back(sformat("x{}", i));
  for (size_t i = 0; i < region.outputs.size(); ++i) ports.outputs.push_back(sformat("y{}", i));
  return ports;
}

int64_t checked_bytes(const Values& weights) {
  int64_t bytes = 0;
  for (const Value weight : weights) bytes += weight.type().bytes().constant();
  if (bytes > most_onnx_weight_bytes)
    throw failure("its weights take {} MiB, and an ONNX model holds at most {} MiB", bytes >> 20,
                  most_onnx_weight_bytes >> 20);
  return bytes;
}

/// The x of `is_nan(x)`, which is two nodes here and one in ONNX.
Value tested_for_nan(const Node& node) {
  if (!node.is(op::bit_xor) || known_scalar(node.operands[1]) != 1) return {};
  const Node& same = node.operands[0].node();
  const bool is_test = same.is(op::equal) && same.operands[0] == same.operands[1] &&
                       same.operands[0].dtype() == DType::f32 &&
                       same.type().shape == node.type().shape;
  return is_test ? same.operands[0] : Value();
}

class Writer {
 public:
  /// A provider gets only the ops that it was shown, so only a whole model `has_nan_tests`.
  Writer(const Region& region, const Ports& ports, OnnxStyle style, bool has_nan_tests = false)
      : out_(ports.all(), style.holds_weights ? checked_bytes(region.weights) + room_for_nodes : 0),
        sizes_(out_, region.outputs.at(0).graph().symbols(), style.fixed_sizes),
        has_nan_tests_(has_nan_tests) {
    if (style.holds_weights) add_weights(region.weights);
    for (size_t i = 0; i < region.inputs.size(); ++i)
      if (!names_.contains(region.inputs[i].id())) add_input(region.inputs[i], ports.inputs[i]);
    for (size_t i = 0; i < region.outputs.size(); ++i)
      wishes_.emplace(region.outputs[i].id(), ports.outputs[i]);
    sort_into_bodies(region.nodes);
    add_body(outside, sizes_);
    for (size_t i = 0; i < region.outputs.size(); ++i)
      add_output(region.outputs[i], ports.outputs[i]);
  }

  const std::set<Size>& assumed() const { return sizes_.assumed(); }
  std::string finish() && { return std::move(out_).finish(); }

 private:
  static constexpr int64_t room_for_nodes = 1 << 20;
  static constexpr int64_t outside = -1;

  void declare(Message::Role role, const Name& name, Value value) {
    out_.declare(role, name, value.dtype(), sizes_.axes(value.shape()));
  }

  void add_weights(const Values& weights) {
    const Folded shared = fold_shared(weights);
    for (const Value weight : weights) {
      Value row_major = weight;
      while (row_major->is(op::copy)) row_major = row_major->operands[0];
      const Tensor elements(weight.dtype(), evaluate(weight.shape()));
      fold(row_major, elements, shared);
      names_[weight.id()] = out_.initializer(elements);
    }
  }

  void add_input(Value input, const Name& name) {
    declare(Message::Role::input, names_[input.id()] = name, input);
    sizes_.note_input(name, input.shape());
  }

  bool is_nan_test(const Node& node) const { return has_nan_tests_ && tested_for_nan(node); }
  Values operands_of(const Node& node) const {
    return is_nan_test(node) ? Values{tested_for_nan(node)} : node.operands;
  }

  /// A node belongs to the innermost loop whose variables it depends on.
  void sort_into_bodies(const std::vector<const Node*>& nodes) {
    std::map<int, std::set<int64_t>> loops;  // By node id.
    for (const Node* node : nodes) {
      std::set<int64_t>& own = loops[node->id];
      for (const Value x : operands_of(*node)) own.insert(loops[x->id].begin(), loops[x->id].end());
      if (node->is(Loop::op)) own.erase(node->as<Loop>().number);
      if (node->is(Carried::op)) {
        own.insert(node->as<Carried>().loop);
      } else {
        bodies_[own.empty() ? outside : *own.rbegin()].push_back(node);
      }
    }
  }

  Names names_of(std::span<const Value> values) const {
    Names names;
    for (const Value x : values) names.push_back(names_.at(x.id()));
    return names;
  }

  void add_body(int64_t loop, exporting::Sizes& sizes) {
    for (const Node* node : bodies_[loop]) {
      if (node->is(Loop::op)) {
        add_loop(*node, sizes);
        continue;
      }
      const Names operands = names_of(operands_of(*node));
      const Name& wish = wishes_[node->id];
      const Name& result = names_[node->id] = is_nan_test(*node)
                                                  ? out_.node("IsNaN", operands)
                                                  : write_node(*node, operands, out_, sizes, wish);
      if (result != wish && std::ranges::count(operands, result) == 0)
        declare(Message::Role::inner, result, *node);
    }
  }

  /// It takes a copy of the sizes, as those that the body computes cannot be seen outside.
  void add_loop(const Node& loop, exporting::Sizes sizes) {
    const size_t count = loop.types.size();
    const std::span<const Value> operands = loop.operands;
    out_.begin_loop();
    for (const DType dtype : {DType::i64, DType::boolean})
      out_.declare(Message::Role::input, out_.fresh_name(), dtype, {});
    for (const Value carried : operands.subspan(count + 1, count))
      declare(Message::Role::input, names_[carried.id()] = out_.fresh_name(), carried);
    add_body(loop.as<Loop>().number, sizes);
    for (const Value next : operands.last(count + 1)) add_output(next, out_.fresh_name());

    Names firsts = names_of(operands.first(count + 1));
    firsts.insert(firsts.begin(), "");  // There is no limit to the rounds.
    for (const Value last : loop.results()) names_[last.id()] = out_.fresh_name();
    out_.end_loop(firsts, names_of(loop.results()));
  }

  void add_output(Value output, const Name& name) {
    if (const Name& made = names_.at(output.id()); made != name)
      out_.node("Identity", {made}, {}, {name});
    declare(Message::Role::output, name, output);
  }

  Message out_;
  exporting::Sizes sizes_;
  bool has_nan_tests_;
  std::map<int, Name> names_, wishes_;                  ///< By value id.
  std::map<int64_t, std::vector<const Node*>> bodies_;  ///< By loop.
};

std::string refusal_of(const Node& node, bool fixed_sizes) {
  Message scrap;
  exporting::Sizes sizes(scrap, node.graph->symbols(), fixed_sizes);
  try {
    write_node(node, Names(node.operands.size()), scrap, sizes);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

Graph with_onnx_forms(const Graph& graph) {
  bool decomposed = false;
  Rebuild pass(graph);
  Graph simpler = pass.run([&](const Node& node) {
    const bool is_structure = node.is(Op::Kind::leaf) || node.is(Loop::op) || node.is(Carried::op);
    const std::string reason = is_structure ? "" : refusal_of(node, false);
    if (reason.empty()) return pass.copy(node);
    if (!node.is(Op::Kind::composite)) throw failure("{}", reason).at(node.label());
    decomposed = true;
    return node.op->decompose(node.attrs, pass.operands(node));
  });
  return decomposed ? with_onnx_forms(simpler) : std::move(simpler);
}

}  // namespace

std::string onnx_refusal(const Region& region, OnnxStyle style) {
  for (const Node* node : region.nodes)
    if (std::string reason = refusal_of(*node, style.fixed_sizes); !reason.empty()) return reason;
  try {
    if (style.holds_weights) checked_bytes(region.weights);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

std::string to_onnx(const Region& region, OnnxStyle style) {
  return Writer(region, numbered_ports(region), style).finish();
}

std::set<Size> symbols_fixed_in_onnx(const Region& region) {
  return Writer(region, numbered_ports(region), {}).assumed();
}

std::string to_onnx(const Graph& graph) {
  const Graph simple = with_onnx_forms(graph);
  std::vector<int> uses = count_uses(simple);
  for (const Node& node : simple.nodes())
    if (is_used(node, uses) && tested_for_nan(node))
      for (const Value unwritten : node.operands) --uses[unwritten.id()];
  Region whole;
  Ports ports;
  for (const Node& node : simple.nodes()) {
    if (!is_used(node, uses) && !node.is(leaf::input)) continue;
    if (!node.is(Op::Kind::leaf)) {
      whole.nodes.push_back(&node);
    } else if (node.is(leaf::constant)) {
      whole.weights.emplace_back(node);
    } else {
      whole.inputs.emplace_back(node);
      ports.inputs.push_back(leaf_name(node));
    }
  }
  for (const Output& output : simple.outputs) {
    whole.outputs.push_back(output.value);
    ports.outputs.push_back(output.name);
  }
  Writer writer(whole, ports, {.holds_weights = true}, true);
  if (!writer.assumed().empty())
    throw failure("it needs the size {}, which no input shows", *writer.assumed().begin());
  return std::move(writer).finish();
}

}  // namespace graft
