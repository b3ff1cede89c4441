// Random numbers for a part of a batch.
#pragma once

#include "ir/graph.h"

namespace graft {

/// Gives each sample the numbers that it would get in the whole batch. The inputs `batch` have
/// `count` samples, one after another; the inputs `first` and `total` tell where those start, and
/// among how many.
Graph as_part_of_a_batch(const Graph& graph, const Values& batch, const Size& count, Value first,
                         Value total);

}  // namespace graft
