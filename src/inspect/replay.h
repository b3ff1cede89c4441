// A training step of all the ranks, against the same step of one process on a reference.
#pragma once

#include "train/coach.h"

namespace graft {

/// Every rank makes one, with the whole batch. The settings name the reference, by the option
/// `diff`.
class Replay {
 public:
  struct Gradient {
    std::string name;
    double error;  ///< The length of the difference, as a share of the reference's.
  };

  Replay(std::string path, Training training, const Settings& settings);

  const Coach& coach() const { return *coach_; }
  /// The samples that the model takes at once, or -1 if that may vary.
  int64_t fixed_batch() const;
  /// For a batch that has none.
  Tensor made_up_labels(const NamedTensors& inputs) const;
  /// Throws what it finds. Otherwise rank 0 gets the errors, which are then only drift.
  std::vector<Gradient> compare(const NamedTensors& inputs, const Tensor& labels);

 private:
  std::unique_ptr<Coach> open(const Training& training, const Settings& settings, Job* job) const;
  std::unique_ptr<Coach> open_reference(Training training) const;

  const std::string path_;
  const Training training_;
  const Settings settings_;
  const std::unique_ptr<Coach> coach_;
};

}  // namespace graft
