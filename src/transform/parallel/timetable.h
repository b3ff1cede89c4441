// The order in which the stages of a pipeline work through the micro-batches.
#pragma once

#include <cstdint>
#include <vector>

namespace graft {

struct Turn {
  int64_t stage, micro_batch;
  bool is_backward;
};

/// All the turns of all the stages, by when they would end. A stage sends at the end of its turn,
/// and its neighbour receives at that place in the list: with one order for all, none can deadlock.
///
/// If it `alternates` (1F1B), a stage has no more micro-batches under way than there are stages
/// from it on. Otherwise (GPipe) all go forward first.
std::vector<Turn> timetable(int64_t stages, int64_t micro_batches, bool alternates);

}  // namespace graft
