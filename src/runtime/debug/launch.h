// What a kernel read and wrote in one step.
#pragma once

#include "runtime/debug/oracle.h"
#include "runtime/scene.h"

namespace graft {

/// The tensors are row-major, and on the host.
struct Launched {
  /// As a graph of its own, which takes `inputs`.
  Graph graph() const;

  const Scene& scene;
  Tensors inputs, outputs;
  bool has_saturated = false;
};

/// One of the step's inputs and outputs, from the `bytes` of its slot. A weight that the provider
/// owns has none.
Tensor logical(const Scene& scene, size_t position, const Tensor& bytes);

}  // namespace graft
