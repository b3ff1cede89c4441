// Checking that a kernel keeps to its buffers.
#pragma once

#include "runtime/scene.h"

namespace graft {

/// Launches the step's kernel on copies of its inputs, `bytes`, with guards around every buffer.
/// Throws if it writes to a guard or to an input.
void rehearse(const Scene& scene, const std::vector<Tensor>& bytes);

}  // namespace graft
