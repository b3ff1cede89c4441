// Trading time for memory in a training step: kernels of the forward pass run again where the
// backward pass needs their results. They are the same kernels, so no number changes.
#pragma once

#include <functional>

#include "compile/fuse.h"
#include "compile/program.h"

namespace graft {

/// The forward passes are told by the origins of their nodes: with none, nothing is run again.
struct Recomputation {
  /// The user's nodes after which the forward pass is cut. Only what crosses a cut is kept.
  std::vector<std::string> checkpoints;
  /// Or the cuts are chosen to fit the temporaries into so many bytes, with the least work. With 0,
  /// to need the fewest.
  std::optional<int64_t> budget;
};

/// `bytes_for` gives the memory that some kernels need for their temporaries.
std::vector<Step> with_recomputation(
    std::vector<Step> kernels, const Graph& graph, const Fusion& fusion, const Recomputation& wish,
    const std::function<int64_t(const std::vector<Step>&)>& bytes_for);

}  // namespace graft
