// What training adds to the norms: statistics of the batch, and gradients.
#pragma once

#include "ops/collective.h"

namespace graft {

/// With a scale and a bias for each index of axis 1: x normalised, and each channel's mean and
/// variance.
Values batch_norm_training(Value x, Value scale, Value bias, double epsilon);
/// The same, but the running statistics follow x: each moves by `share` toward the batch's. As in
/// PyTorch, the variance is the unbiased one. The batch is that of all the `replicas` together.
Values batch_norm_learning(Value x, Value scale, Value bias, Value mean, Value variance,
                           double epsilon, double share, const Group& replicas = {});

/// For y = (x - centre) * inverse * scale + bias, where `centre` is the mean of x over `axes`, and
/// `inverse` the reciprocal of its deviation: the gradients of x, the scale and the bias.
Values norm_gradient(Value x, Value scale, Value centre, Value inverse, Value dy, Ints axes);

}  // namespace graft
