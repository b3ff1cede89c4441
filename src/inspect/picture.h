// A run as a picture: its kernels, coloured by device.
#pragma once

#include <string>

namespace graft {

/// A page that needs nothing else. `report` is the JSON of `Session::explain`.
std::string picture(const std::string& title, const std::string& report);

}  // namespace graft
