// One collective for several tensors of one type.
#pragma once

#include <optional>

#include "ops/collective.h"

namespace graft {

/// They travel as `wire`, if it is given.
Values all_reduce_together(const Values& terms, const Group& group, std::optional<DType> wire = {});
/// This rank's shard of each sum: see `Piece`. It is added to the one in `earlier`, unless that is
/// null.
Values reduce_to_shards(const Values& terms, const Values& earlier, const Group& group,
                        std::optional<DType> wire);
Values gather_shards(const Values& shards, const std::vector<Shape>& shapes, const Group& group);

}  // namespace graft
