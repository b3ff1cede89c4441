// The interpreter: a copy of a region whose sizes are known, and the loop that runs it.
#pragma once

#include "ops.h"
#include "options.h"
#include "tiles.h"

namespace graft::simnpu {

struct Program {
  struct Node {
    const Op* op;
    std::vector<size_t> operands;
    size_t result;
    Attributes attributes;
    int64_t site;  ///< Its number among the nodes that pick by index; 0 if it does not.
    bool is_spoilt = false;

    bool operator==(const Node& other) const;
  };

  /// Throws a refusal of what it cannot run.
  static void check(const graft_region& region);
  explicit Program(const graft_region& region, Faults* faults = nullptr);

  size_t bytes(size_t id) const { return stored_bytes(arrays[id], layouts[id]); }
  /// `placed` is `arrays` with memory for the inputs and outputs, and for any of the others. That
  /// memory holds them in their layouts.
  void run(std::vector<Array> placed, int64_t* status, Overflow& overflow) const;
  bool operator==(const Program&) const = default;

  std::vector<Array> arrays;  ///< By value id.
  std::vector<Layout> layouts;
  std::vector<size_t> inputs, outputs;
  std::vector<Node> nodes;
};

}  // namespace graft::simnpu
