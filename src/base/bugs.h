// For fuzzers, which must notice a failed assertion even if its error was caught or reworded.
#pragma once

#include <string>

namespace graft {

/// The first assertion that failed in this process, or nothing.
std::string first_bug();

}  // namespace graft
