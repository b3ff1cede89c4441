// The tensors that one rank keeps from step to step.
#pragma once

#include "device/shared_memory.h"
#include "train/checkpoint.h"
#include "train/parallel/division.h"

namespace graft {

/// They are only made when they are first needed: before that, nobody may know who holds what.
class Holdings {
 public:
  Holdings(const Division& division, Job& job, Device& device)
      : division_(division), job_(job), device_(device) {}

  /// As the division has them.
  std::vector<Tensor>& tensors();
  /// On the host, where it may share their memory. If the state is divided, every rank must ask.
  Tensor whole(size_t state) const;

  /// Gives a ticket for memory that follows the tensor, whenever it is published.
  std::string share(size_t state, graft_reach reach);
  /// For when the tensors have changed.
  void publish();

  /// Adds what this rank is to save.
  void add_to(Checkpoint& checkpoint) const;
  /// Throws if it is not of this syllabus.
  void replace_by(Checkpoint checkpoint);

 private:
  Tensor at_start(size_t state) const;
  Tensor own_at_start(size_t state, const Piece& piece) const;

  const Division& division_;
  Job& job_;
  Device& device_;
  std::vector<Tensor> tensors_;
  std::map<size_t, std::pair<graft_reach, SharedTensor>> shared_;  ///< By state.
  std::optional<Checkpoint> loaded_;  ///< That they are yet to be made from.
};

}  // namespace graft
