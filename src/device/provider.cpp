#include "device/provider.h"

#include <algorithm>

#include "device/device.h"

namespace graft {

// A kernel takes a second at most. Vendors' graph compilers are known to take many minutes.
double Provider::patience() const {
  constexpr double least = 5;  // A timeout that is meant for runs may be far shorter.
  return std::max(device.driver()->timeout.value_or(kind == GRAFT_GRAPH ? 1800 : 60), least);
}

Lane Provider::lane() const { return device.space() == Space::device ? Lane::compute : Lane::host; }

std::string_view Provider::kind_name() const {
  return kind == GRAFT_LIBRARY ? "library" : kind == GRAFT_GENERATED ? "generated" : "graph";
}

}  // namespace graft
