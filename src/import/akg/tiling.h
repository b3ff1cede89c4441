// Ascend's tiled formats, as movement between a tensor's logical shape and its stored one.
#pragma once

#include "import/akg/desc.h"
#include "ir/graph.h"

namespace graft::akg {

/// The tensor's `ori_shape`; failing that, the greatest shape that it could be storing.
Ints logical_shape(const Desc& desc);
/// The second of those, whether there is an `ori_shape` or not.
Ints padded_shape(const Desc& desc);
/// Whether a tensor of the shape `logical` is stored as `desc` says.
bool stores(const Desc& desc, const Ints& logical);

// These take dense tensors too, and leave them as they are.
Value pack(Value logical, const Desc& desc);
Value unpack(Value stored, const Desc& desc);

}  // namespace graft::akg
