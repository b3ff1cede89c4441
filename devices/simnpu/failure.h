// The two ways in which things go wrong: the device fails, or its caller breaks a contract.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

#include "graft/plugin.h"

namespace graft::simnpu {

/// Is thrown, and becomes a status at the ABI. Without a message, the host has recorded one.
struct Failure {
  graft_status status;
  std::string message;
};

/// Real hardware would corrupt memory here. A status could be retried or ignored, so this aborts.
[[noreturn]] inline void violation(const std::string& what) {
  std::fprintf(stderr, "simnpu: a contract of plugin.h is broken: %s\n", what.c_str());
  std::abort();
}

inline void require(bool holds, const char* otherwise) {
  if (!holds) violation(otherwise);
}

}  // namespace graft::simnpu
