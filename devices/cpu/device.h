// What the providers of the `cpu` device share.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "compiler.h"
#include "graft/plugin.h"
#include "machine.h"
#include "pool.h"

struct graft_device {
  /// With a `chip`, it only compiles: see `open_target`.
  graft_device(const graft_settings& settings, const char* chip);

  int threads;
  bool is_absent, has_symbols;
  graft::cpu::Machine machine;
  graft::cpu::Compiler compiler;
  graft::cpu::Pool pool;
  std::string text, identity;
  graft_target target;
  graft_provider generated;
  std::vector<const graft_provider*> providers;
  graft_description description;
};

namespace graft::cpu {

extern const graft_host* host;

/// It compiles the engine's source, for the device's target.
graft_provider generated_provider(const graft_device& device);
/// Null if it was built without oneDNN.
const graft_provider* library_provider();

// These are the ABI's. Whatever the reach, it is that of this machine's processes.
graft_status allocate_shared(graft_device* device, uint64_t bytes, graft_reach reach, void* ticket,
                             graft_memory** memory);
graft_status open_shared(graft_device* device, uint64_t bytes, const void* ticket,
                         graft_memory** memory);
void free_shared(graft_device* device, graft_memory* memory);

template <class Work>
graft_status guarded(Work work) {
  try {
    work();
    return GRAFT_OK;
  } catch (const std::invalid_argument& error) {
    return host->fail(GRAFT_REFUSED, "%s", error.what());
  } catch (const std::exception& error) {
    return host->fail(GRAFT_FAILED, "%s", error.what());
  }
}

inline char* address(graft_buffer buffer) {
  return reinterpret_cast<char*>(buffer.memory) + buffer.offset;
}

}  // namespace graft::cpu
