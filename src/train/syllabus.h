// What is trained, and the tensors that a trainer keeps for it.
#pragma once

#include <memory>

#include "graft/train.h"
#include "train/loss.h"
#include "train/network.h"

namespace graft {

struct Syllabus {
  /// A weight that is not frozen. Its numbers are positions in `state`.
  struct Learner {
    size_t weight;  ///< Among the network's.
    size_t value;
    std::vector<size_t> moments;
    std::optional<size_t> gradients;  ///< Their sum, over the batches since the last update.
  };

  /// Checks `training`, and applies its patterns.
  Syllabus(std::unique_ptr<Network> network, Training training, Loss loss);

  const Network::Weight& weight_of(const Learner& learner) const {
    return network->weights[learner.weight];
  }

  const std::unique_ptr<Network> network;
  const Training training;
  const Loss loss;
  std::vector<Learner> parameters, statistics;
  /// By their names in a checkpoint. The weights come first, and none is narrower than f32.
  std::vector<Port> state;
  DType real = DType::f32;  ///< The widest of their types.
};

Ints shape_of(const Port& port);

}  // namespace graft
