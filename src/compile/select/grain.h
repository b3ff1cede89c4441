// How layouts carry through the ops that kernels fuse. A tensor's *grain* is the axis along which
// its elements are neighbours in memory: a kernel is fast if its vectors run along every grain.
#pragma once

#include "ir/graph.h"

namespace graft {

/// The layout that a result naturally has, if the operands that are walked have this one.
Layout layout_after(const Node& node, const Layout& operand);

/// Whether a movement or gather can write `result` without reading across its operand's grain.
bool keeps_grain(const Node& node, const Layout& operand, const Layout& result);

/// Whether two types put the same bytes in the same places, as axes of size 1 can make them do.
bool have_same_bytes(const Type& a, const Type& b);

}  // namespace graft
