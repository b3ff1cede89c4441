// Host memory for outputs. Fresh pages can cost as much as the kernel that fills them, so the
// blocks that a caller lets go of serve the next run.
#pragma once

#include <list>
#include <memory>

#include "base/fork.h"
#include "base/tensor.h"

namespace graft {

/// Its tensors may outlive it.
class Recycler : public std::enable_shared_from_this<Recycler> {
 public:
  Tensor tensor(DType dtype, Ints shape);
  /// No more is kept than the last run's outputs would need.
  void expect(const std::vector<Tensor>& outputs);

 private:
  struct Block {
    std::shared_ptr<void> memory;
    int64_t bytes;
  };

  Block take(int64_t bytes);
  void give_back(Block block);
  void trim();

  ForkSafeMutex mutex_;
  std::list<Block> spare_;  ///< The oldest first.
  int64_t kept_ = 0, most_ = 0;
};

}  // namespace graft
