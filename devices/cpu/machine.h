// What this processor offers to generated kernels.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace graft::cpu {

struct Machine {
  std::string model;
  std::string features;  ///< All that the compiler may tune for.
  std::string isa;
  int vector_bytes = 16;
  int registers = 16;
  int64_t cache_bytes = 0;
  std::vector<std::string> flags;
  std::string prelude;
};

/// `isa` is a value of the option. Throws if the processor lacks it.
Machine inspect_machine(const std::string& isa);

}  // namespace graft::cpu
