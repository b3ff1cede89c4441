// The translation driver.
#include "import/onnx/translate.h"

#include <utility>

#include "import/onnx/call.h"
#include "import/onnx/nibbles.h"

namespace graft::onnx {
namespace {

constexpr int64_t most_unrolled = 4096;

/// Holds an entry of `Scope::kept` over a pause.
Variable keeper(size_t index) { return absent - 1 - static_cast<Variable>(index); }

Error untrainable() {
  return bad_input("a size or a branch depends on data here, which cannot be trained through")
      .remedy("train the part before it, by naming a value as the output");
}

}  // namespace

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
  const bool goes_back = instruction.target < state_.position;
  state_.position = instruction.target + 1;
  if (label.kind == Instruction::Kind::label) return std::nullopt;
  if (lesson == nullptr) return Pause{.state = live_state(), .forgotten = label.outputs};
  if (goes_back && ++lesson->rounds > most_unrolled)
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
