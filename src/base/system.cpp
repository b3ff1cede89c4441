#include "base/system.h"

#include <cstdlib>
#include <system_error>

namespace graft {

std::string environment(const std::string& variable) {
  const char* value = std::getenv(variable.c_str());
  return value == nullptr ? "" : value;
}

std::string system_message(int error) { return std::generic_category().message(error); }

}  // namespace graft
