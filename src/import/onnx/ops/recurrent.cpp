// RNN, GRU and LSTM. A backward direction runs forward over the reversed sequence.
#include "ops/recurrent.h"

#include "import/onnx/ops/common.h"
#include "import/onnx/ops/named_activation.h"
#include "ops/contraction.h"

namespace graft::onnx {
namespace {

using Activation = Variation::Activation;

/// One for each direction; none if the cell is the usual one.
std::vector<Variation> variations_of(Call& c, const Recurrent& how, int64_t directions) {
  using Names = std::vector<std::string>;
  const Names usual = how.cell == "rnn"    ? Names{"Tanh"}
                      : how.cell == "lstm" ? Names{"Sigmoid", "Tanh", "Tanh"}
                                           : Names{"Sigmoid", "Tanh"};
  Names all_usual;
  for (int64_t d = 0; d < directions; ++d)
    all_usual.insert(all_usual.end(), usual.begin(), usual.end());
  Names names = c.has("activations") ? c.texts("activations") : all_usual;
  // An RNN's default names two, whatever the direction.
  if (how.cell == "rnn" && directions == 1 && names.size() == 2) names.pop_back();
  check_length("activations", names, all_usual.size());
  Numbers alphas(c, "activation_alpha"), betas(c, "activation_beta");
  const bool coupled = how.cell == "lstm" && c.flag("input_forget");
  const bool peeps = how.cell == "lstm" && c.has(7);
  if (names == all_usual && !coupled && !peeps && !c.has("clip")) return {};

  std::vector<Variation> variations(static_cast<size_t>(directions), {.coupled = coupled});
  auto name = names.begin();
  const auto next = [&] { return named_activation(*name++, alphas, betas); };
  const auto clipped = [&]() -> Activation {
    if (!c.has("clip")) return next();
    return [f = next(), limit = c.real("clip")](Value x) {
      return f(clamp(x, scalar_like(x, -limit), scalar_like(x, limit)));
    };
  };
  for (int64_t d = 0; d < directions; ++d) {
    Variation& variation = variations[d];
    if (how.cell != "rnn") variation.gate = clipped();
    variation.candidate = clipped();
    if (how.cell == "lstm") variation.output = next();
    if (peeps) variation.peepholes = unsqueeze(slice(widened(c[7]), 0, d, 1), {1});
  }
  return variations;
}

Values run_cells(Call& c, const Values& operands, const Recurrent& how) {
  const std::vector<Variation> variations = variations_of(c, how, operands[0].dim(0).constant());
  if (variations.empty()) return recurrent(operands, how);
  Values all;
  for (int64_t d = 0; d < std::ssize(variations); ++d) {
    Values own = operands;
    for (Value& x : own)
      if (x.rank() > 0) x = slice(x, 0, d, 1);
    own = unrolled(own, how, variations[d]);
    for (size_t i = 0; i < all.size(); ++i) own[i] = concat({all[i], own[i]}, 0);
    all = own;
  }
  return all;
}

Values recur(Call& c, const Recurrent& how) {
  c.ignore("output_sequence");
  const std::string_view direction = c.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const bool batch_first = c.flag("layout");
  const auto time_first = [&](Value x) { return batch_first ? swap_axes(x, 0, 1) : x; };
  const auto in_own_order = [&](Value x) {  // On [directions or 1, steps, ...], in either sense.
    if (directions == 1) return direction == "reverse" ? reverse(x, 1) : x;
    return concat({slice(x, 0, 0, 1), reverse(slice(x, 0, x.dim(0) - 1, 1), 1)}, 0);
  };

  const Value x = time_first(widened(c[0]));
  const Value w = widened(c[1]), r = widened(c[2]);
  if (x.rank() != 3 || w.rank() != 3 || r.rank() != 3 || !c.symbols().equal(w.dim(0), directions))
    throw bad_input("the weights {} and {} do not suit {} in the direction '{}'", w.type(),
                    r.type(), x.type(), direction);
  const Size units = c.integer("hidden_size", c.symbols().specialise(r.dim(2)));
  const Size width = units * how.gates();
  const auto state = [&](size_t input) {
    return c.has(input) ? time_first(widened(c[input]))
                        : broadcast(scalar_like(x, 0), {directions, x.dim(1), units});
  };
  Value memory = how.cell == "lstm" ? state(6) : broadcast(scalar_like(x, 0), state(5).shape());

  Value inputs = matmul(in_own_order(unsqueeze(x, {0})),
                        swap_axes(reshape(w, {directions, 1, width, w.dim(2)}), 2, 3));
  if (c.has(3)) {
    const Value biases = reshape(widened(c[3]), {directions, 1, 1, width * 2});
    Value second = slice(biases, 3, width, width);
    if (how.cell == "gru_after") {
      memory = broadcast(squeeze(slice(second, 3, units * 2, units), {1}), memory.shape());
      second = select(less(iota(c.graph(), width), size_value(c.graph(), units * 2)), second, 0);
    }
    inputs = inputs + (slice(biases, 3, 0, width) + second);
  }
  Value keep = scalar(c.graph(), DType::boolean, 1);
  if (c.has(4))
    keep = in_own_order(less(reshape(iota(c.graph(), x.dim(0)), {1, x.dim(0), 1, 1}),
                             reshape(cast(c[4], DType::i64), {x.dim(1), 1})));

  const Value weights = swap_axes(reshape(r, {directions, how.gates(), units, units}), 2, 3);
  const Values results = run_cells(c, {inputs, weights, keep, state(5), memory}, how);
  Values outputs = {
      transpose(in_own_order(results[0]), batch_first ? Ints{2, 1, 0, 3} : Ints{1, 0, 2, 3}),
      time_first(results[1])};
  if (how.cell == "lstm") outputs.push_back(time_first(results[2]));
  for (Value& y : outputs) y = cast(y, c[0].dtype());
  return outputs;
}

constexpr Translator table[] = {
    {"GRU",
     [](Call& c) { return recur(c, {c.flag("linear_before_reset") ? "gru_after" : "gru"}); }},
    {"LSTM", [](Call& c) { return recur(c, {"lstm"}); }},
    {"RNN", [](Call& c) { return recur(c, {"rnn"}); }},
};

}  // namespace

Translators recurrent_ops() { return table; }

}  // namespace graft::onnx
