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

 private:
  std::string fault_;
  uint64_t after_, times_;
  std::atomic<uint64_t> calls_ = 0;
};

struct Options {
  explicit Options(const graft_settings& settings);

  uint64_t seed, delay, memory;
  bool saturates, has_speeds;
  bool generated, library, graph, collectives;
};

}  // namespace graft::simnpu
