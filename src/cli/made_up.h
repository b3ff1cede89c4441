// Making up the inputs that the user did not give.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "graft/graft.h"

namespace graft {

using Shapes = std::map<std::string, Ints>;

/// Adds a seeded tensor for each port that `inputs` lacks, and says so on stderr. A port that is
/// not in `shapes` takes its varying sizes from axes of the same name, or else from defaults:
/// `batch` is that of a first axis.
void generate_missing(NamedTensors& inputs, const std::vector<Port>& ports, const Shapes& shapes,
                      int64_t seed, int64_t batch);

}  // namespace graft
