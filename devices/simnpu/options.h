// What users can set as `simnpu.NAME`.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "graft/plugin.h"

namespace graft::simnpu {

std::span<const graft_option> option_table();

/// The calls that are to go wrong.
class Faults {
 public:
  explicit Faults(const graft_settings& settings);

  /// Counts a call that could have this fault, and says whether it has.
  bool strike(std::string_view fault);
  /// The same, for a wrong result.
  bool spoils(const graft_node& node);

 private:
  std::string fault_, op_;
  uint64_t after_, times_;
  std::atomic<uint64_t> calls_ = 0;
};

/// Makes a float wrong, but finite.
void spoil(std::byte* element, graft_dtype dtype);

struct Options {
  explicit Options(const graft_settings& settings);

  uint64_t seed, delay, memory;
  bool saturates, has_speeds;
  bool generated, library, graph, collectives;
};

}  // namespace graft::simnpu
