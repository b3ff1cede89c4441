// The kernels of oneDNN. They are a module of their own, so that only those who use them pay for
// loading its 40 MB, and the cpu device works where it is missing.
#pragma once

#include <memory>

#include "graft/plugin.h"

namespace graft::cpu {

class Primitive {
 public:
  virtual ~Primitive() = default;
  virtual size_t workspace() const = 0;
  virtual void launch(const graft_launch& launch) const = 0;
};

/// Both throw what they have against a region. Its sizes are constants.
struct OneDnn {
  void (*supports)(const graft_region& region, graft_terms& terms, int threads);
  std::unique_ptr<Primitive> (*prepare)(const graft_region& region, int threads);
};

}  // namespace graft::cpu

extern "C" __attribute__((visibility("default"))) const graft::cpu::OneDnn graft_onednn;
