// From logits to a token.
#pragma once

#include <random>
#include <span>

#include "graft/generate.h"

namespace graft::generate {

/// Each request has its own, so that its draws do not depend on the others.
class Sampler {
 public:
  /// Refuses values out of range.
  explicit Sampler(const Sampling& sampling);

  int64_t pick(std::span<const float> logits);

 private:
  double temperature_, top_p_;
  int64_t top_k_;
  std::mt19937_64 chance_;
};

float log_probability(std::span<const float> logits, int64_t token);

}  // namespace graft::generate
