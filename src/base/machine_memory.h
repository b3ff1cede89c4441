// What the system says about memory.
#pragma once

#include <cstdint>

#include "base/tensor.h"

namespace graft {

/// The most that this process has had resident.
int64_t peak_resident_bytes();

/// A new tensor, unless it exceeds the machine's memory. Linux may grant such a request, and then
/// kill the process that fills it.
Tensor allocate_if_it_fits(DType dtype, const Ints& shape);

}  // namespace graft
