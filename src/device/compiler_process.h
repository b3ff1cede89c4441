// Running a plugin's compiler where it can do no harm: see `run_compiler` in plugin.h.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace graft {

/// Gives the bytes of the output. The compiler is killed at this thread's deadline.
std::string run_compiler_process(std::vector<std::string> command, std::string_view source);

}  // namespace graft
