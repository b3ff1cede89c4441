// Running a command once for each rank, and seeing them all to their end.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace graft {

using Variables = std::map<std::string, std::string>;

/// Each line that a rank prints gets its number. If one fails, the rest are stopped, and it throws.
void run_ranks(const std::vector<std::string>& command, const std::vector<Variables>& variables);

}  // namespace graft
