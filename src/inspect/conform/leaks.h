// Finding leaks from outside a plugin.
#pragma once

#include <functional>

#include "device/device.h"

namespace graft::conform {

/// 0 if the plugin does not tell.
int64_t bytes_in_use(const Device& device);

/// Throws if the device's memory, or this process's, grows with every `repeats` calls of `work`.
/// A cache that fills and then stays as it is does not count. `what` is one such call, in words.
void check_for_leak(const Device& device, std::string_view what, int repeats,
                    const std::function<void()>& work);

}  // namespace graft::conform
