// An open device, and the way into it from the ABI.
#pragma once

#include <exception>

#include "array.h"
#include "failure.h"
#include "memory.h"

namespace graft::simnpu {

extern const graft_host* host;

}  // namespace graft::simnpu

struct graft_device {
  explicit graft_device(const graft_settings& settings);

  /// Checks that this thread has bound it.
  graft_device& enter();

  const uint64_t serial;
  bool is_absent = false;
  const graft::simnpu::Options options;
  graft::simnpu::Overflow overflow;
  graft::simnpu::Faults faults;
  graft::simnpu::Streams streams;
  graft::simnpu::Memory memory;

  std::mutex weights_mutex;
  std::map<uint64_t, std::weak_ptr<const graft::simnpu::Allocation>> weights;  ///< By number.

  std::vector<const graft_provider*> providers;
  graft_description description;
};

namespace graft::simnpu {

template <class Work>
graft_status guarded(Work work) {
  try {
    work();
    return GRAFT_OK;
  } catch (const Failure& failure) {
    if (failure.message.empty()) return failure.status;
    return host->fail(failure.status, "%s", failure.message.c_str());
  } catch (const std::exception& error) {
    return host->fail(GRAFT_FAILED, "%s", error.what());
  }
}

/// Makes a slot of the ABI from a function that takes the device and throws.
template <auto function, class... Arguments>
graft_status slot(graft_device* device, Arguments... arguments) {
  return guarded([&] { function(device->enter(), arguments...); });
}

}  // namespace graft::simnpu
