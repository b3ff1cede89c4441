// Deciding where floats are rounded. Costs play no part in that, so the same options give the same
// roundings on every device that has the same kernels.
#pragma once

#include "compile/place.h"
#include "compile/precision/policy.h"

namespace graft {

class Precision {
 public:
  Precision(const PrecisionPolicy& policy, Placer& placer, const Wishes& wishes)
      : policy_(policy), placer_(placer), wishes_(wishes) {}

  /// Has halves computed in f32, so that nothing overflows, and so that weights are simplified
  /// before they are rounded. Only a product that the device would then refuse is spared.
  Graph widen(const Graph& graph);
  /// Rounds what the policy says, where the device has a kernel for that.
  Graph narrow(Graph graph);

  /// Adds a reason for each cast between floats that has none yet.
  void explain_casts(Placed& placed) const;
  /// Where the device refuses an op in f32, says why it is in f32, or which mode would help.
  void explain_refusals(Placed& placed) const;

  /// Both are by the user's node.
  struct Reasons {
    std::map<std::pair<const Origin*, DType>, std::string> casts;  ///< And by the type cast to.
    std::map<const Origin*, std::string> misfits;
  };

 private:
  bool needs_fp16(const Node& node, const std::vector<Known>& known) const;

  const PrecisionPolicy& policy_;
  Placer& placer_;
  const Wishes& wishes_;
  Reasons reasons_;
};

}  // namespace graft
