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

  /// By the user's node that a cast was made for, and the type that it casts to.
  using Reasons = std::map<std::pair<const Origin*, DType>, std::string>;

 private:
  const PrecisionPolicy& policy_;
  Placer& placer_;
  const Wishes& wishes_;
  Reasons reasons_;
};

}  // namespace graft
