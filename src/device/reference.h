// The built-in device `ref`: primitives in plain loops, on the host.
#pragma once

#include <memory>

#include "device/provider.h"

namespace graft {

const graft_plugin& reference_plugin();
std::unique_ptr<Provider> reference_provider(Device& device);

}  // namespace graft
