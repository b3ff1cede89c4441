// The losses that have names.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace graft {

struct Loss {
  /// From the network's outputs and the labels to one number.
  std::function<Value(const Values&, Value)> compute;
  bool has_classes = false;  ///< Whether whole labels name those of the first output.
};

Loss loss_named(const std::string& name);

constexpr int64_t ignored_label = -100;

/// The axis of the classes: the last, except in an image, where it is that of the channels.
inline int64_t class_axis(size_t rank) { return rank > 3 ? 1 : static_cast<int64_t>(rank) - 1; }

/// The mean over the labels that are not ignored. They are classes, or have the shape of the scores
/// and are chances. It is NaN if a class is out of range.
Value cross_entropy(Value scores, Value labels);

/// Throws if one is out of range.
void check_labels(const Tensor& labels, int64_t classes);

}  // namespace graft
