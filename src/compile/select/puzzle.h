// Selection as a problem of numbers alone.
#pragma once

#include <functional>
#include <vector>

namespace graft {

/// Each task is done in one of its ways, which takes and gives tensors in certain forms. A tensor
/// is converted once for each form that its readers take, however many of them take it.
struct Puzzle {
  struct Way {
    double cost = 0;
    std::vector<int> takes, gives;  ///< A form for each tensor that the task reads, and writes.
  };
  struct Task {
    std::vector<int> reads, writes;  ///< Tensors, from 0. Each has one writer, which comes first.
    std::vector<Way> ways;
  };

  std::vector<Task> tasks;
  /// It is never negative, and is 0 if nothing has to be done.
  std::function<double(int tensor, int given, int taken)> conversion;
};

/// A way for each task, so that tasks and conversions together cost little: the least possible on
/// chains and trees, and on most small graphs.
std::vector<int> solve(const Puzzle& puzzle);

}  // namespace graft
