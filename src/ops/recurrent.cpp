#include "ops/recurrent.h"

#include "ops/activation.h"
#include "ops/check.h"
#include "ops/contraction.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft {
namespace {

struct State {
  Value hidden, memory;
};

Value at(Value x, int64_t position) { return squeeze(slice(x, 1, position, 1), {1}); }

State step(const Recurrent& how, const Variation& f, Value inputs, Value weights, State old) {
  const Size units = old.hidden.dim(-1);
  const auto part = [&](Value x, int64_t gate) { return slice(x, -1, units * gate, units); };
  const auto from = [&](Value hidden, int64_t gate) { return matmul(hidden, at(weights, gate)); };
  const auto total = [&](int64_t gate) { return part(inputs, gate) + from(old.hidden, gate); };

  if (how.cell == "rnn") return {f.candidate(total(0)), old.memory};
  if (how.cell == "lstm") {
    const auto gate = [&](int64_t which, Value memory) {
      return f.gate(f.peepholes ? total(which) + part(f.peepholes, which) * memory : total(which));
    };
    const Value taken = gate(0, old.memory);
    const Value kept = f.coupled ? 1 - taken : gate(2, old.memory);
    const Value memory = kept * old.memory + taken * f.candidate(total(3));
    return {gate(1, memory) * f.output(memory), memory};
  }
  const Value kept = f.gate(total(0));
  const Value reset = f.gate(total(1));
  const Value recalled =
      how.cell == "gru" ? from(reset * old.hidden, 2) : reset * (from(old.hidden, 2) + old.memory);
  return {(1 - kept) * f.candidate(part(inputs, 2) + recalled) + kept * old.hidden, old.memory};
}

struct RecurrentOp : Recurrent {
  Types infer(Symbols& symbols, const Type& inputs, const Type& weights, const Type& keep,
              const Type& hidden, const Type& memory) const {
    if (cell != "rnn" && cell != "gru" && cell != "gru_after" && cell != "lstm")
      throw bad_input("there is no cell '{}'", cell);
    check::floating(inputs);
    if (inputs.rank() != 4 || weights.rank() != 4 || keep.dtype != DType::boolean)
      throw bad_input("the inputs {}, weights {} and mask {} do not suit it", inputs, weights,
                      keep);
    const Size &layers = inputs.dim(0), &steps = inputs.dim(1), &batch = inputs.dim(2);
    const Size& units = weights.dim(3);
    const auto expect = [&](std::string_view role, const Type& x, const Shape& shape) {
      check::same_dtype(inputs, x);
      if (!std::ranges::equal(x.shape, shape,
                              [&](auto& a, auto& b) { return symbols.equal(a, b); }))
        throw bad_input("the {} must have the shape {}, not {}", role, shape, x.shape);
    };
    expect("inputs", inputs, {layers, steps, batch, units * gates()});
    expect("weights", weights, {layers, gates(), units, units});
    expect("first hidden state", hidden, {layers, batch, units});
    expect("first memory", memory, {layers, batch, units});
    check::stretches_to(symbols, keep, {layers, steps, batch, 1});
    return {{inputs.dtype, {layers, steps, batch, units}}, hidden, hidden};
  }

  Values decompose(Value inputs, Value weights, Value keep, Value hidden, Value memory) const {
    return unrolled({inputs, weights, keep, hidden, memory}, *this);
  }
};

}  // namespace

const Op Recurrent::op = define<RecurrentOp>("recurrent", Op::Kind::composite, "cell");

Values recurrent(Values operands, const Recurrent& how) {
  Graph& graph = operands.at(0).graph();
  return apply_op(graph, Recurrent::op, std::move(operands), {how.cell});
}

Values unrolled(const Values& operands, const Recurrent& how, Variation variation) {
  if (!variation.gate) variation.gate = sigmoid;
  for (Variation::Activation* activation : {&variation.candidate, &variation.output})
    if (!*activation) *activation = [](Value x) { return tanh(x); };

  const Value inputs = operands[0];
  Graph& graph = inputs.graph();
  const Shape shape = graph.add(Recurrent::op, operands, {how.cell}).type().shape;
  const Value keep = broadcast(operands[2], {shape[0], shape[1], shape[2], 1});
  const bool keeps_all = known_scalar(operands[2]) == 1;
  State state{operands[3], operands[4]};
  Values outputs;
  const int64_t steps = graph.symbols().specialise(shape[1]);
  check::unrollable(steps, "steps");
  for (int64_t t = 0; t < steps; ++t) {
    const State next = step(how, variation, at(inputs, t), operands[1], state);
    const auto unless_held = [&](Value fresh, Operand held) {
      return keeps_all ? fresh : select(at(keep, t), fresh, held);
    };
    outputs.push_back(unsqueeze(unless_held(next.hidden, 0), {1}));
    state = {unless_held(next.hidden, state.hidden), unless_held(next.memory, state.memory)};
  }
  const Value all = outputs.empty() ? broadcast(scalar_like(inputs, 0), shape) : concat(outputs, 1);
  return {reshape(all, shape), state.hidden, state.memory};
}

}  // namespace graft
