// A model on a device and on a reference: each part by itself, and then the whole.
#pragma once

#include "runtime/runner.h"

namespace graft {

/// How far an output is from the reference's, as a share of that one's largest finite size. It is
/// infinite if they have NaNs or infinities in different places, or different shapes.
double relative_error(const Tensor& actual, const Tensor& expected);

/// Views of the tensors, which a model that assigns to its inputs leaves as they are.
NamedTensors read_only(const NamedTensors& inputs);

/// The settings name the reference, by the option `diff`.
class Diff {
 public:
  Diff(std::string path, const Settings& settings);

  const Runner& runner() const { return *runner_; }
  /// Throws what it finds. Otherwise it gives the error of each output, which is then only drift.
  std::vector<double> compare(const NamedTensors& inputs);

 private:
  std::unique_ptr<Runner> open(const Settings& settings) const;
  /// Throws if a single switch makes the outputs far worse.
  void bisect(const NamedTensors& inputs, const Tensors& expected, double error) const;

  const std::string path_;
  const Settings settings_;
  const std::unique_ptr<Runner> runner_;
};

}  // namespace graft
