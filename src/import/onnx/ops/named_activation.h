// Activations that another op names in an attribute.
#pragma once

#include <functional>
#include <string>

#include "import/onnx/call.h"

namespace graft::onnx {

/// Hands out the numbers of an attribute in order, to whoever asks.
class Numbers {
 public:
  /// The attribute may be one number, a list, or missing.
  Numbers(Call& c, std::string_view attribute);

  double next(double fallback) { return used_ < numbers_.size() ? numbers_[used_++] : fallback; }

 private:
  std::vector<double> numbers_;
  size_t used_ = 0;
};

/// Takes an alpha and then a beta, if it has them. Case does not matter in the name.
std::function<Value(Value)> named_activation(std::string name, Numbers& alphas, Numbers& betas);

}  // namespace graft::onnx
