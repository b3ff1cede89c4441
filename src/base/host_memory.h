// The memory of the tensors that allocate their own.
#pragma once

#include <functional>
#include <memory>

namespace graft {

/// Aligned, and not initialised.
std::shared_ptr<void> allocate_host(size_t bytes);
/// Such memory, under an owner that calls `give_back` in the end and does not free it.
std::shared_ptr<void> lend_host(void* memory, std::function<void()> give_back);
/// Whether `allocate_host` made it. What else a tensor may borrow need not be writable.
bool is_host_allocation(const std::shared_ptr<const void>& owner);

}  // namespace graft
