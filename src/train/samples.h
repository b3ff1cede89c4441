// Telling the samples of a batch apart, so that it can be shared out and cut up.
#pragma once

#include <optional>

#include "graft/graft.h"
#include "ir/type.h"

namespace graft {

struct Samples {
  /// `shapes` are those of the inputs, and then that of the labels, if any.
  Samples(const std::vector<Port>& ports, const std::vector<Ints>& shapes);
  Samples(const std::vector<Port>& ports, const std::vector<Tensor>& batch);

  /// The first sample of one of so many micro-batches.
  int64_t start(int64_t micro_batch, int64_t of) const { return micro_batch * count / of; }
  /// Throws if there are too few samples, or if the labels cannot be cut with them.
  void check_cut_into(int64_t micro_batches) const;
  /// The types of these inputs in the first micro-batch, after that check.
  Types micro_batch(std::span<const Tensor> inputs, int64_t of) const;
  /// How many labels of each micro-batch count toward the mean that a loss is.
  std::vector<double> weights(const Tensor& labels, int64_t micro_batches) const;

  int64_t count = 1;
  std::optional<size_t> leader;  ///< The tensor whose first axis that is.
  Ints rows;                     ///< By tensor: for each sample; 0 if it is the same for all.

 private:
  bool has_labels_;
};

}  // namespace graft
