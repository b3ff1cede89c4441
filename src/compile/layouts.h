// Giving each tensor a layout.
#pragma once

#include "compile/place.h"

namespace graft {

/// Meets each provider's terms, converting with `op::copy`. Where there are none, a result follows
/// its operand, so that a chain of convolutions stays channels-last. Outputs are plain.
Placed select_layouts(const Placed& placed, Placer& placer);

}  // namespace graft
