// The samples that `graft train` reads from an .npz file.
#pragma once

#include <span>

#include "base/safetensors.h"
#include "base/tensor.h"
#include "graft/graft.h"

namespace graft {

struct Batch {
  NamedTensors inputs;
  Tensor labels;
};

class Dataset {
 public:
  /// The file has an array for each input, by its name, and one more for the labels.
  Dataset(const std::string& path, const std::vector<Port>& ports);

  int64_t size() const { return std::ssize(rows_); }
  /// Takes a random share of the samples out of this one.
  Dataset split_off(double share, uint64_t seed);
  /// The same samples in a random order.
  Dataset shuffled(uint64_t seed) const;
  /// Shorter at the end. The inputs are converted to the types of their ports.
  Batch batch(int64_t first, int64_t count) const;

 private:
  std::vector<Port> ports_;
  Batch all_;
  Ints rows_;
};

}  // namespace graft
