// Threads for one-off work, such as compiling and packing. Kernels run on their device's threads.
#pragma once

#include <cstddef>
#include <functional>

namespace graft {

/// The cores that this process may use, by its affinity and its cgroup's quota.
int usable_cores();

/// Calls `work` for 0 to `count` - 1. After an exception no more calls start, and it is rethrown.
void parallel_for(size_t count, int threads, const std::function<void(size_t)>& work);

}  // namespace graft
