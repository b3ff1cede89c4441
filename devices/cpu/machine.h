// What this processor offers to generated kernels.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graft/plugin.h"

namespace graft::cpu {

#if defined __x86_64__
constexpr std::string_view own_architecture = "x86_64";
#elif defined __aarch64__
constexpr std::string_view own_architecture = "aarch64";
#else
constexpr std::string_view own_architecture = "other";
#endif

struct Machine {
  std::string model;
  std::string features;  ///< All that the compiler may tune for.
  std::string isa, architecture{own_architecture};
  /// See `graft_provider`. Each need but the architecture is also a flag of the compiler.
  std::string needs, offers;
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

/// "avx2", or "avx512+vnni+bf16". Throws if there is no such kind.
Machine machine_named(const std::string& chip);

/// It points into `machine`.
graft_target target_of(const Machine& machine, int threads);

}  // namespace graft::cpu
