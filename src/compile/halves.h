// Which half-precision work a device cannot do in f32.
#pragma once

#include "compile/placer.h"

namespace graft {

/// Whether a node on halves has a matmul or convolution, in itself or its parts, that stays on the
/// device as it is, but would fall back in f32. Nothing else is worth the risk of overflow.
bool needs_halves(const Node& node, Placer& placer, const Wishes& wishes);

}  // namespace graft
