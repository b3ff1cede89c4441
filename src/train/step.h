// A training step as one model: forward, backward and the update.
#pragma once

#include "import/model.h"
#include "train/optimizer.h"
#include "train/syllabus.h"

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
    loss,
    squares,  ///< For each parameter, the sum of those of its gradient.
    classes,  ///< That the labels can name; 0 if they are no classes.
    count
  };
};

/// The inputs are the network's, the state, the labels, the numbers and a random key. Unless it
/// `updates`, it only accumulates the gradients. The syllabus must outlive it.
std::unique_ptr<Model> step_model(const Syllabus& syllabus, bool updates);
/// From the network's inputs and the state to the network's outputs.
std::unique_ptr<Model> prediction_model(const Syllabus& syllabus);
/// The same, with the labels last, to the loss and the first output.
std::unique_ptr<Model> evaluation_model(const Syllabus& syllabus);

/// The op type of the update's nodes, as `host_ops` can name it.
constexpr const char* optimizer_op = "Optimizer";

}  // namespace graft
