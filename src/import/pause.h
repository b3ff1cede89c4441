// Where a translation stops because it needs what only a run can tell, and how it goes on.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "ir/graph.h"

namespace graft {

/// Whoever holds the only reference may change it.
using Sequence = std::shared_ptr<std::vector<Tensor>>;
/// What a variable holds while the model runs.
using Datum = std::variant<Tensor, Sequence>;
using Data = std::vector<Datum>;

/// A datum that the graph does not see: it stays in this slot of the host's frame.
struct Held {
  size_t slot;
};

/// What a variable holds while the model is translated: an empty optional, a tensor, a sequence of
/// known length, or any other sequence.
using Item = std::variant<std::monostate, Value, Values, Held>;
using Items = std::vector<Item>;

/// A front end numbers its variables. The model's inputs come first.
using Variable = int;
using Variables = std::vector<Variable>;

/// A place in a model, with the variables that are still needed there. Position 0 is the start.
struct State {
  size_t position = 0;
  std::map<Variable, Item> variables;
};

/// Bookkeeping on sequences whose lengths vary, which no graph can express.
struct HostCall {
  Datum (*function)(const Ints& attributes, Data arguments) = nullptr;
  Ints attributes;
  Items arguments;
  Variable result = 0;
  std::shared_ptr<const Origin> origin;
};

/// The graph so far is run, and the translation is resumed from `state` in a new one.
struct Pause {
  State state;
  /// Their elements are then known: small whole numbers as sizes, and all else as constants.
  Values revealed;
  /// Their sizes, and the lengths of sequences, are forgotten, so that a loop compiles once.
  Variables forgotten;
  std::optional<HostCall> call;
};

/// What to reveal for `x` to be known. That is as little as can be: of a shape that is joined from
/// constants and one computed size, only the size. Sizes that are computed from others in floating
/// point are revealed too, since folding them would compile the model anew for every size.
Values unknowns_behind(Value x);

}  // namespace graft
