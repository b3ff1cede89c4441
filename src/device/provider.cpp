#include "device/provider.h"

#include <algorithm>

#include "base/error.h"
#include "device/device.h"

namespace graft {

// A kernel takes a second at most. Vendors' graph compilers are known to take many minutes.
double Provider::patience() const {
  constexpr double least = 5;  // A timeout that is meant for runs may be far shorter.
  return std::max(device.driver()->timeout.value_or(kind == GRAFT_GRAPH ? 1800 : 60), least);
}

std::shared_ptr<const Kernel> Provider::restore(const Region& /*region*/, const Recipe& /*recipe*/,
                                                std::string_view /*image*/) const {
  throw failure("the provider '{}' of '{}' cannot load saved kernels", name, device.name());
}

Lane Provider::lane() const { return device.space() == Space::device ? Lane::compute : Lane::host; }

std::string_view Provider::kind_name() const {
  return kind == GRAFT_LIBRARY ? "library" : kind == GRAFT_GENERATED ? "generated" : "graph";
}

}  // namespace graft
