// What the operating system has to say.
#pragma once

#include <cerrno>
#include <string>

namespace graft {

/// Empty if it is not set.
std::string environment(const std::string& variable);

/// Why a call has failed.
std::string system_message(int error = errno);

}  // namespace graft
