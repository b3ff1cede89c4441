// Rotary position embeddings. Their angles are worked out on the host, so that no device needs a
// sine that is exact for large arguments.
#pragma once

#include <span>
#include <vector>

#include "generate/config.h"

namespace graft::generate {

class Rope {
 public:
  /// Reads `rope_parameters`, or the older `rope_theta` and `rope_scaling`.
  Rope(const Config& config, int64_t head_size, int64_t context);

  /// A file may give the context from before the scaling.
  int64_t context() const { return context_; }
  /// Whether a text of this length has the second set of frequencies that LongRoPE gives.
  bool is_long(int64_t length) const { return !long_.empty() && length > trained_; }
  /// Fills [2, head size]: what multiplies a head, and what multiplies it with its halves swapped.
  void turns(int64_t position, bool is_long, std::span<float> to) const;

 private:
  using Frequencies = std::vector<double>;

  void scale(const Config& scaling);
  void extend(double factor);
  void scale_as_llama3(const Config& scaling);
  void scale_as_yarn(const Config& scaling, double factor);
  void scale_as_longrope(const Config& scaling, double factor);

  double theta_ = 0, gain_ = 1;
  int64_t context_;
  int64_t trained_ = 0;  ///< The context before it was extended.
  Frequencies usual_, long_;
};

}  // namespace graft::generate
