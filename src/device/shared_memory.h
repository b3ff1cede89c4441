// Tensors whose memory another process, or another device, can read.
#pragma once

#include "device/device.h"

namespace graft {

struct SharedTensor {
  Tensor tensor;
  /// A line of text with the format's version, the tensor's type, and the plugin's own ticket.
  std::string ticket;
};

/// Its elements are not initialised.
SharedTensor allocate_shared(Device& device, DType dtype, const Ints& shape, graft_reach reach);
/// It shows what the owner writes later.
Tensor open_shared(Device& device, const std::string& ticket);

/// Copies the elements into the memory that `to` has, unless they lie there already.
void overwrite(const Tensor& to, const Tensor& from);

}  // namespace graft
