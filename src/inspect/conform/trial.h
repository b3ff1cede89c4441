// A graph on one provider. It goes through the engine's own layout selection and fusion, but is
// not rewritten, and nothing falls back: the host only lays out the operands and the results.
#pragma once

#include <deque>

#include "compile/fuse.h"
#include "device/kernel_cache.h"
#include "inspect/conform/launch.h"

namespace graft::conform {

class Trial {
 public:
  /// Asks the provider, but prepares nothing yet.
  Trial(const Provider& provider, Graph graph);

  /// Empty if the provider takes all of the graph.
  const std::string& refusal() const { return refusal_; }
  /// A view needs none, and neither does a constant.
  bool needs_kernel() const { return !fusion_.groups.empty(); }

  void prepare(KernelCache& cache);
  std::vector<std::shared_ptr<const Kernel>> kernels() const;
  /// Whether the engine would use the same kernels for these sizes.
  bool admits(const Ints& symbols) const;
  /// The inputs and the outputs are row-major.
  Launched run(const std::vector<Tensor>& inputs, const Ints& symbols,
               Timing timing = Timing::alone) const;

 private:
  void place(Graph graph);
  void lay_out();
  const Choice* ask(const Node& node);

  const Provider& provider_;
  const Devices host_ = {open_device("ref", Settings())};
  Placer stand_in_{host_};
  std::string refusal_;
  std::deque<Choice> choices_;
  Placed placed_;
  Fusion fusion_;
  std::vector<Step> steps_;
};

}  // namespace graft::conform
