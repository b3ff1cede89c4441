// A training step as one model: forward, backward and the update.
#pragma once

#include "import/model.h"
#include "train/optimizer.h"
#include "train/parallel/division.h"

namespace graft {

/// What the host tells a step. They travel as one vector.
template <class Number>
struct StepNumbers {
  Rates<Number> rates;
  Number scale;     ///< Of the loss.
  Number unscale;   ///< Of a gradient. It also takes the mean over the batches of an update.
  Number is_first;  ///< Whether no batch has been accumulated yet.
};

Tensor packed(const StepNumbers<double>& numbers, DType dtype);

/// The outputs that tell how a step went. The new state follows them.
struct Verdict {
  enum : size_t {
    loss,     ///< This replica's term of it, on the last stage.
    squares,  ///< For each parameter, the sum of those of this rank's gradient.
    classes,  ///< That the labels can name; 0 if they are no classes, or before the last stage.
    count
  };
};

// The division must outlive these models. The state is as it divides it.

/// The inputs are the network's, the state, the labels, the numbers, a random key, the weight of
/// each micro-batch in the mean loss, and the first sample's place in the whole batch with that
/// batch's length. Unless it `updates`, it only accumulates the gradients.
std::unique_ptr<Model> step_model(const Division& division, bool updates);
/// From the network's inputs and the state to the network's outputs.
std::unique_ptr<Model> prediction_model(const Division& division);
/// The same, with the labels last, to the loss and the first output.
std::unique_ptr<Model> evaluation_model(const Division& division);
/// From the state to that with the weights of all teams averaged.
std::unique_ptr<Model> averaging_model(const Division& division);

/// The network's, where a fixed first axis has room for so many micro-batches.
std::vector<Port> batch_ports(const Network& network, int64_t micro_batches);

}  // namespace graft
