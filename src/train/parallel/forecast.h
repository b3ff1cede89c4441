// What the ranks of a strategy need, worked out by compiling their steps in one process.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "runtime/runner.h"
#include "train/parallel/division.h"

namespace graft {

/// In the memory in which the device computes: the state, and all that a step adds to it.
int64_t memory_bytes(const Division& division, const Binding& step);

/// For one replica's batch: the inputs, which need no elements, and the labels last. Without
/// labels, they are those that a named loss would take.
nlohmann::ordered_json forecast(const Syllabus& syllabus, const Strategy& strategy,
                                const std::shared_ptr<Workshop>& compiler,
                                std::vector<Tensor> batch);

}  // namespace graft
