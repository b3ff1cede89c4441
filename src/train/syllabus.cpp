#include "train/syllabus.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "train/optimizer.h"

namespace graft {
namespace {

void check(const Training& training) {
  check(training.optimizer);
  const auto positive = [](std::string_view name, std::optional<double> value) {
    if (value && !(*value > 0 && std::isfinite(*value)))
      throw bad_input("{} cannot be {}", name, *value).remedy("a positive number");
  };
  positive("clip_norm", training.clip_norm);
  positive("loss_scale", training.loss_scale);
  positive("accumulate", static_cast<double>(training.accumulate));
  if (training.recompute_budget && !training.recompute_at.empty())
    throw bad_input("recomputation has both a budget and checkpoints").remedy("one of the two");
}

/// By weight.
std::vector<bool> matched(const Network& network, const std::vector<std::string>& patterns) {
  std::vector<std::string> names;
  for (const Network::Weight& weight : network.weights) names.push_back(weight.name);
  std::vector<bool> is_matched(names.size());
  for (const std::string& pattern : patterns) {
    bool is_of_use = false;
    for (size_t i = 0; i < names.size(); ++i)
      if (matches_pattern(names[i], pattern)) is_matched[i] = is_of_use = true;
    if (is_of_use) continue;
    const std::string near = nearest(pattern, names);
    throw bad_input("no weight matches '{}'", pattern)
        .remedy(near.empty() ? sformat("a name such as '{}', in which a star stands for any text",
                                       names.back())
                             : suggest(pattern, {near}));
  }
  return is_matched;
}

}  // namespace

Syllabus::Syllabus(std::unique_ptr<Network> given, Training how, Loss loss)
    : network(std::move(given)), training(std::move(how)), loss(std::move(loss)) {
  check(training);
  if (network->weights.empty())
    throw bad_input("it has no weights of floats to train").at(network->name);
  const std::vector<bool> is_chosen = matched(*network, training.train),
                          is_frozen = matched(*network, training.freeze);
  const auto keep = [&](Port port) {
    state.push_back(std::move(port));
    return state.size() - 1;
  };
  for (size_t i = 0; i < network->weights.size(); ++i) {
    const auto& [name, first, role] = network->weights[i];
    const bool is_wanted = role == WeightRole::constant
                               ? std::ranges::count(training.train, name) > 0
                               : training.train.empty() || is_chosen[i];
    if (is_frozen[i] || !is_wanted) continue;
    Port port = port_for(name, first);
    port.dtype = std::max(port.dtype, DType::f32);
    real = std::max(real, port.dtype);
    (role == WeightRole::statistic ? statistics : parameters).push_back({i, keep(std::move(port))});
  }
  if (parameters.empty()) throw bad_input("every parameter is frozen").at(network->name);

  for (Learner& parameter : parameters) {
    const auto beside = [&](const std::string& role) {
      Port port = state[parameter.value];
      port.name = sformat("optimizer/{}/{}", role, port.name);
      return keep(std::move(port));
    };
    for (const std::string& name : moment_names(training.optimizer))
      parameter.moments.push_back(beside(name));
    if (training.accumulate > 1) parameter.gradients = beside("gradients");
  }
}

Ints shape_of(const Port& port) {
  Ints shape;
  for (const Port::Axis& axis : port.shape) shape.push_back(axis.size);
  return shape;
}

}  // namespace graft
