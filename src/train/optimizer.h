// The optimisers' updates, as graphs.
#pragma once

#include "graft/train.h"
#include "ir/graph.h"

namespace graft {

/// What an update needs that changes from one to the next. The host works it out.
template <class Number>
struct Rates {
  Number lr;
  Number first_share, second_share;  ///< Of a moment, by which it is corrected for its start at 0.
};

Optimizer::Kind optimizer_named(const std::string& name);
/// Throws if a field is out of its range.
void check(const Optimizer& optimizer);
/// What it keeps for each parameter, by PyTorch's names. All start as zeros.
std::vector<std::string> moment_names(const Optimizer& optimizer);
Rates<double> rates_after(int64_t updates, const Optimizer& optimizer, const Schedule& schedule);

Value sum_of_squares(Value x);

/// What the parameter goes against, at the learning rate. It replaces the moments.
Value direction(const Optimizer& optimizer, const Rates<Value>& rates, Value parameter,
                Value gradient, Values& moments);
/// LAMB's factor on that rate.
Value trust_ratio(Value parameter_squares, Value direction_squares);

}  // namespace graft
