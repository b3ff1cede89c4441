// What this processor offers to generated kernels.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graft/plugin.h"

namespace graft::cpu {

struct Machine {
  std::string model;
  std::string features;  ///< All that the compiler may tune for.
  std::string isa;
  int vector_bytes = 16;
  int registers = 16;
  int64_t cache_bytes = 512 << 10;
  std::vector<std::string> flags;
  std::string prelude;
};

/// What follows from the instruction set alone, whether or not this processor has it.
Machine machine_with(const std::string& isa);
/// Lets kernels use the optional instructions that its `features` name.
void add_extensions(Machine& machine);
/// `isa` is a value of the option. Throws if the processor lacks it.
Machine inspect_machine(const std::string& isa);

/// It points into `machine`.
graft_target target_of(const Machine& machine, int threads);

}  // namespace graft::cpu
