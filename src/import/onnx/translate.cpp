// The translation driver.
#include "import/onnx/translate.h"

#include <utility>

#include "import/onnx/nibbles.h"
#include "import/onnx/translators.h"
#include "ops/custom.h"

namespace graft::onnx {
namespace {

constexpr int64_t most_unrolled = 4096;

/// Holds an entry of `Scope::kept` over a pause.
Variable keeper(size_t index) { return absent - 1 - static_cast<Variable>(index); }

Error untrainable() {
  return bad_input("a size or a branch depends on data here, which cannot be trained through")
      .remedy("train the part before it, by naming a value as the output");
}

Values apply_registered(Call& c) {
  const std::shared_ptr<const Custom> op = find_custom(c.op());
  std::vector<double> settings;
  for (const Custom::Setting& each : op->settings)
    settings.push_back(c.any_number(each.name, each.fallback));
  return apply_custom(*op, c.inputs(), settings);
}

constexpr Translator custom_translator = {"", apply_registered};

}  // namespace

std::vector<Translators> all_translators() {
  return {activation_ops(),
          attention_ops(),
          constant_ops(),
          control_ops(),
          gguf_ops(),
          indexing_ops(),
          linear_attention_ops(),
          linear_ops(),
          loss_ops(),
          math_ops(),
          microsoft_attention_ops(),
          microsoft_ops(),
          norm_ops(),
          packing_ops(),
          quantised_ops(),
          random_ops(),
          recurrent_ops(),
          reduction_ops(),
          resize_ops(),
          sampling_ops(),
          selection_ops(),
          sequence_ops(),
          shape_ops(),
          signal_ops(),
          slicing_ops(),
          text_ops(),
          window_ops()};
}

const Translator* find_translator(std::string_view op) {
  for (const Translators family : all_translators())
    for (const Translator& translator : family)
      if (translator.op == op) return &translator;
  return nullptr;
}

const Translator* find_translator(const NodeProto& node) {
  if (node.translator != nullptr) return node.translator;
  if (const Translator* own = find_translator(node.origin->op)) return own;
  return find_custom(node.origin->op) ? &custom_translator : nullptr;
}

Items Translator::operator()(Call& call) const {
  if (one_ != nullptr) return {one_(call)};
  if (item_ != nullptr) return {item_(call)};
  if (items_ != nullptr) return items_(call);
  const Values results = many_(call);
  return {results.begin(), results.end()};
}

Scope::Scope(const Code& code, Graph& graph, State state, Lesson* lesson)
    : code(code), graph(graph), lesson(lesson), state_(std::move(state)) {
  while (auto found = state_.variables.extract(keeper(kept.size()))) {
    const Value* one = std::get_if<Value>(&found.mapped());
    kept.push_back(one != nullptr ? Values{*one} : std::get<Values>(found.mapped()));
  }
}

Item Scope::operator[](Variable variable) const {
  if (variable == absent) return {};
  const TensorProto* weight = code.variables[variable].weight;
  if (weight == nullptr) return state_.variables.at(variable);
  if (lesson != nullptr && lesson->weights.contains(weight)) return lesson->weights[weight];
  // Reports name the user's nodes by the work that they do, and a weight is none.
  const Origins origins = std::exchange(graph.origins, {});
  const Value value =
      has_nibbles(weight->stored) ? unpacked(graph, *weight) : graph.constant(weight->tensor);
  graph.origins = origins;
  return value;
}

std::optional<Pause> Scope::translate() {
  while (state_.position < code.instructions.size()) {
    const Instruction& instruction = code.instructions[state_.position];
    graph.origins = {instruction.origin};
    try {
      std::optional<Pause> pause =
          instruction.kind == Instruction::Kind::jump ? jump(instruction) : step(instruction);
      if (pause) return pause;
    } catch (const NotYetKnown& needed) {
      if (lesson != nullptr) throw untrainable().at(instruction.origin->str());
      Pause pause{.state = live_state(), .revealed = needed.unknowns, .call = needed.call};
      if (pause.call) {
        pause.call->result = keeper(kept.size());
        pause.call->origin = instruction.origin;
        pause.state.variables[pause.call->result] = {};
      }
      for (size_t i = 0; i < kept.size(); ++i) pause.state.variables[keeper(i)] = kept[i];
      return pause;
    } catch (const Error& error) {
      throw error.at(instruction.origin->str());
    }
  }
  graph.origins = {};
  return std::nullopt;
}

std::optional<Pause> Scope::step(const Instruction& instruction) {
  Call call(instruction, *this);
  const Items results = instruction.translate(call);
  call.check_all_read();
  kept.clear();
  ++state_.position;
  for (size_t i = 0; i < instruction.outputs.size(); ++i) {
    const Variable output = instruction.outputs[i];
    if (output == absent) continue;
    if (i >= results.size())
      throw unsupported(sformat("its output {}, '{}',", i, code.variables[output].name));
    state_.variables[output] = results[i];
  }
  if (!host_call) return std::nullopt;
  if (lesson != nullptr) throw untrainable();
  host_call->result = instruction.outputs[0];
  host_call->origin = instruction.origin;
  return Pause{.state = live_state(), .call = std::move(host_call)};
}

/// A condition on sizes leaves a guard, so sizes that go the other way are translated anew.
std::optional<Pause> Scope::jump(const Instruction& instruction) {
  if (Call call(instruction, *this); call.has(0) && call.number(0) != 0) {
    ++state_.position;
    return std::nullopt;
  }
  const Instruction& label = code.instructions[instruction.target];
  Items passed;
  for (const Variable input : std::span(instruction.inputs).subspan(1))
    passed.push_back((*this)[input]);
  for (size_t i = 0; i < passed.size(); ++i) state_.variables[label.outputs[i]] = passed[i];
  state_.position = instruction.target + 1;
  if (label.kind == Instruction::Kind::label) return std::nullopt;
  if (lesson == nullptr) return Pause{.state = live_state(), .forgotten = label.outputs};
  if (++lesson->rounds > most_unrolled)
    throw bad_input("training unrolls loops, and these take over {} rounds", most_unrolled);
  return std::nullopt;
}

State Scope::live_state() {
  std::erase_if(state_.variables, [&](const auto& entry) {
    const Code::Declaration& variable = code.variables[entry.first];
    return state_.position < variable.first || state_.position > variable.last;
  });
  return std::move(state_);
}

}  // namespace graft::onnx
