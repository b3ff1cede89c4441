// What the parts of the CUDA plugin share. A `graft_memory*` is itself a device address, and a
// `graft_event*` is the driver's event.
#pragma once

#include <graft/plugin.h>

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "api.h"

namespace graft::cuda {

extern const graft_host* host;

/// Gives GRAFT_OK, or records the driver's error.
graft_status checked(int error, const char* what);

inline Address address(const graft_buffer& buffer) {
  return reinterpret_cast<uintptr_t>(buffer.memory) + buffer.offset;
}
inline char* pointer(const graft_buffer& buffer) {
  return reinterpret_cast<char*>(buffer.memory) + buffer.offset;
}

/// Fills in the description, with the generated provider and its target.
void describe(graft_device& device, const std::string& name, int architecture, int units);
extern const graft_provider cublas_provider;
/// Fills in the calls for groups of ranks.
void add_collectives(graft_plugin& plugin);

}  // namespace graft::cuda

/// Launches are held back in batches. A batch that comes again is captured as a graph, and from
/// then on takes one call to the driver.
struct graft_stream {
  using Start = std::function<graft_status(graft::cuda::Handle stream)>;

  /// `words` must determine all that `start` does.
  graft_status launch(const std::vector<uint64_t>& words, Start start);
  /// Hands over what is held back. All other work on the stream begins with this.
  graft_status flush();
  /// Drops the graphs, as one of their kernels is about to go.
  void forget();

  graft::cuda::Handle handle = nullptr;
  bool replays = false;

 private:
  graft_status capture(const std::vector<Start>& starts, graft::cuda::Handle& replay);

  std::mutex mutex_;  // Against `forget`.
  std::vector<uint64_t> words_;
  std::vector<Start> held_;
  std::map<std::vector<uint64_t>, graft::cuda::Handle> graphs_;  // Null for a batch seen once.
};

struct graft_device {
  explicit graft_device(const graft_settings& settings);
  int ordinal = 0;
  graft::cuda::Handle context = nullptr, cublas = nullptr;  ///< Null for a GPU that is absent.
  graft::cuda::Handle own_stream = nullptr;                 ///< For the copies that name none.
  bool replays, uses_nccl;

  std::mutex mutex;
  std::map<graft::cuda::Address, uint64_t> allocations;
  std::set<graft_stream*> streams;

  std::vector<std::string> compiler_options;
  bool compiles_to_ptx = false;
  std::string identity, chip, text;
  graft_target target;
  graft_provider generated;
  std::vector<const graft_provider*> providers;
  graft_description description;
};
