#include "import/onnx/lower.h"

#include <algorithm>
#include <unordered_map>

#include "import/onnx/nibbles.h"
#include "import/onnx/translators.h"

namespace graft::onnx {
namespace {

using Kind = Instruction::Kind;

/// A few functions that each call the next twice would otherwise fill any memory.
constexpr size_t most_inlined = 500'000;

Variable declare(Code& code, std::string_view name, const TensorProto* weight = nullptr) {
  code.variables.push_back({name, weight});
  return static_cast<Variable>(code.variables.size()) - 1;
}

void find_lifetimes(Code& code) {
  const auto use = [&](Variable variable, size_t position) {
    if (variable != absent) code.variables[variable].last = position;
  };
  for (size_t i = 0; i < code.instructions.size(); ++i) {
    const Instruction& instruction = code.instructions[i];
    for (const Variable input : instruction.inputs) use(input, i);
    for (const Variable output : instruction.outputs)
      if (output != absent) code.variables[output].first = i + 1;
    if (instruction.kind != Kind::jump) continue;
    // What a loop takes from before it is needed again in the next round.
    for (size_t inside = instruction.target; inside < i; ++inside)
      for (const Variable input : code.instructions[inside].inputs)
        if (input != absent && code.variables[input].first <= instruction.target) use(input, i);
  }
  for (const Variable output : code.outputs) use(output, code.instructions.size());
}

}  // namespace

/// Lowers one graph, or one call of a function.
class Lowering {
 public:
  /// What a subgraph shares with the graph around it.
  struct Context {
    const ModelProto& model;
    Code& code;
    size_t& inlined;  ///< The nodes that have come from functions.
    int64_t opset;
    const Instruction* caller = nullptr;
    int depth = 0;
  };

  explicit Lowering(const Context& context, const Lowering* outer = nullptr)
      : context(context), outer_(outer) {
    if (++this->context.depth > deepest_nesting + 1)
      throw bad_input("its functions and subgraphs are nested too deeply: the limit is {}",
                      deepest_nesting)
          .remedy("check that no function calls itself");
  }

  Variables lower(const GraphProto& graph, const Variables& inputs) {
    if (inputs.size() != graph.inputs.size())
      throw malformed(
          bad_input("its body takes {} inputs, but gets {}", graph.inputs.size(), inputs.size()));
    for (size_t i = 0; i < inputs.size(); ++i) names_[graph.inputs[i].port.name] = inputs[i];
    for (const TensorProto& weight : graph.initializers)
      names_[weight.stored.name] = declare(context.code, weight.stored.name, &weight);
    for (const NodeProto& node : graph.nodes) lower(node);
    Variables outputs;
    for (const ValueInfo& output : graph.outputs) outputs.push_back(find(output.port.name, {}));
    return outputs;
  }

  Context context;

 private:
  Variable find(std::string_view name) const {
    if (name.empty()) return absent;
    if (const auto found = names_.find(name); found != names_.end()) return found->second;
    GRAFT_ASSERT(outer_ != nullptr);
    return outer_->find(name);
  }

  /// Other ops would give nibbles too, and not the bytes that stand for them.
  Variable find(std::string_view name, std::string_view reader) const {
    const Variable variable = find(name);
    const TensorProto* weight =
        variable == absent ? nullptr : context.code.variables[variable].weight;
    if (weight != nullptr && has_nibbles(weight->stored) && reader != "Cast" &&
        !reader.ends_with("DequantizeLinear"))
      throw bad_input("'{}' has integers of 4 bits, which only DequantizeLinear and Cast can read",
                      name)
          .remedy("use a version of the model in which only the weights have 4 bits");
    return variable;
  }

  std::vector<NamedAttribute> attributes_of(const NodeProto& node) const {
    std::vector<NamedAttribute> attributes;
    for (const Attribute& attribute : node.attributes) {
      if (attribute.reference.empty() || context.caller == nullptr) {
        attributes.push_back({attribute.name, &attribute});
        continue;
      }
      const auto& given = context.caller->attributes;
      const auto found = std::ranges::find(given, attribute.reference, &NamedAttribute::name);
      if (found == given.end()) continue;
      if (found->value->graph) throw unsupported("passing a graph to a function");
      attributes.push_back({attribute.name, found->value});
    }
    return attributes;
  }

  void lower(const NodeProto& node) try {
    Instruction instruction{.origin = node.origin, .opset = context.opset};
    if (context.caller != nullptr) {
      if (++context.inlined > most_inlined)
        throw bad_input("its functions expand to too many nodes: the limit is {}", most_inlined);
      instruction.origin = std::make_shared<const Origin>(Origin{
          node.origin->op, sformat("{}/{}", context.caller->origin->name, node.origin->name)});
    }
    for (const std::string& name : node.inputs)
      instruction.inputs.push_back(find(name, node.origin->op));
    instruction.attributes = attributes_of(node);

    const Variables results = add(node, std::move(instruction));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= results.size())
        throw malformed(bad_input("it has no output {}, '{}'", i, node.outputs[i]));
      names_[node.outputs[i]] = results[i];
    }
  } catch (const Error& error) {
    throw error.at(node.origin->str());
  }

  Variables add(const NodeProto& node, Instruction instruction) {
    const auto function = context.model.functions.find({node.origin->op, node.overload});
    if (function != context.model.functions.end())
      return call(function->second, std::move(instruction));
    const Translator& translator = *find_translator(node);
    if (translator.expand != nullptr) {
      Expansion expansion(instruction, node, *this);
      Variables results = translator.expand(expansion);
      expansion.check_all_read();
      return results;
    }
    instruction.translate = std::cref(translator);
    for (const std::string& name : node.outputs)
      instruction.outputs.push_back(name.empty() ? absent : declare(context.code, name));
    return context.code.instructions.emplace_back(std::move(instruction)).outputs;
  }

  Variables call(const FunctionProto& function, Instruction caller) const {
    for (const Attribute& fallback : function.defaults)
      caller.attributes.push_back({fallback.name, &fallback});
    if (caller.inputs.size() < function.body.inputs.size())
      caller.inputs.resize(function.body.inputs.size(), absent);
    Context inner = context;
    inner.opset = function.opset;
    inner.caller = &caller;
    return Lowering(inner).lower(function.body, caller.inputs);
  }

  const Lowering* outer_;
  std::unordered_map<std::string_view, Variable> names_;
};

Code lower(const ModelProto& model) {
  Code code;
  Variables inputs;
  for (const ValueInfo& input : model.graph.inputs)
    inputs.push_back(declare(code, input.port.name));
  size_t inlined = 0;
  code.outputs = Lowering({model, code, inlined, model.opset}).lower(model.graph, inputs);
  find_lifetimes(code);
  return code;
}

Variables Expansion::inlined(const GraphProto& graph, const Variables& inputs) {
  return Lowering(lowering_.context, &lowering_).lower(graph, inputs);
}

Variables Expansion::add(Instruction instruction, size_t outputs) {
  Code& code = lowering_.context.code;
  instruction.origin = node.origin;
  instruction.opset = node.opset;
  while (instruction.outputs.size() < outputs)
    instruction.outputs.push_back(declare(code, node.origin->name));
  return code.instructions.emplace_back(std::move(instruction)).outputs;
}

Variable Expansion::emit(Variables inputs, std::function<Item(Call&)> translate) {
  return add({.inputs = std::move(inputs),
              .translate = [one = std::move(translate)](Call& c) { return Items{one(c)}; }},
             1)[0];
}

size_t Expansion::jump_unless(Variable condition, const Variables& passed) {
  Variables inputs = {condition};
  inputs.insert(inputs.end(), passed.begin(), passed.end());
  add({.kind = Kind::jump, .inputs = std::move(inputs)}, 0);
  return lowering_.context.code.instructions.size() - 1;
}

Variables Expansion::label(std::initializer_list<size_t> jumps) {
  std::vector<Instruction>& instructions = lowering_.context.code.instructions;
  const size_t inputs = instructions[*jumps.begin()].inputs.size();
  for (const size_t jump : jumps) {
    GRAFT_ASSERT(instructions[jump].inputs.size() == inputs);
    instructions[jump].target = instructions.size();
  }
  return add({.kind = Kind::label}, inputs - 1);
}

void Expansion::repeat(const Variables& first,
                       const std::function<Variables(const Variables&)>& body) {
  std::vector<Instruction>& instructions = lowering_.context.code.instructions;
  const Variables carried = label({jump(first)});
  const size_t head = instructions.size() - 1;
  instructions[head].kind = Kind::loop_label;
  const size_t back = jump(body(carried));
  instructions[back].target = head;
}

}  // namespace graft::onnx
