// Recurrent layers, without the product of their inputs and weights, which needs no order.
#pragma once

#include <functional>
#include <string>

#include "ops/apply.h"

namespace graft {

/// D independent layers of H units each run for T steps over a batch of B. The operands are:
///
///     inputs   [D, T, B, gates x H]  what each step adds to its gates
///     weights  [D, gates, H, H]      from the hidden state to each gate
///     keep     to [D, T, B, 1]       where it is false, the state is held and the output is 0
///     hidden   [D, B, H]
///     memory   [D, B, H]             an LSTM's cell; for "gru_after", a bias that is reset too
///
/// The results are the output of each step, [D, T, B, H], and the last hidden state and memory.
struct Recurrent {
  static const Op op;
  /// "rnn"; "lstm", with the gates input, output, forget and candidate; or "gru" or "gru_after",
  /// with update, reset and candidate. These two reset before and after the candidate's weights.
  std::string cell;

  int64_t gates() const { return cell == "rnn" ? 1 : cell == "lstm" ? 4 : 3; }
};

Values recurrent(Values operands, const Recurrent& how);

/// What sets a cell apart from the usual one.
struct Variation {
  using Activation = std::function<Value(Value)>;
  /// An RNN has only a candidate. A null one is the usual: sigmoid, tanh and tanh.
  Activation gate, candidate, output;
  Value peepholes;       ///< [D, 1, 3 x H]: from an LSTM's memory to its first three gates.
  bool coupled = false;  ///< Whether an LSTM forgets just as much as it takes in.
};

/// The same, step by step. It gives up on keeping T symbolic.
Values unrolled(const Values& operands, const Recurrent& how, Variation variation = {});

}  // namespace graft
