// The memory of the tensors that allocate their own.
#pragma once

#include <memory>

namespace graft {

/// Aligned, and not initialised.
std::shared_ptr<void> allocate_host(size_t bytes);
/// Whether `allocate_host` made it. What else a tensor may borrow need not be writable.
bool is_host_allocation(const std::shared_ptr<const void>& owner);

}  // namespace graft
