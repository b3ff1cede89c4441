// A test double of NVIDIA's driver, NVRTC, cuBLASLt and NCCL, in one library, with two devices. It
// runs kernels on the host, and aborts on any breach of a call's contract. Work on a stream runs as
// late as it may, so that a missing wait shows as a wrong result.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "api.h"

// The plugin's lists give the prototypes, so the definitions have to agree with them.
#define EXPORT(name, ...) extern "C" __attribute__((visibility("default"))) int name(__VA_ARGS__);
using graft::cuda::Address, graft::cuda::Handle, graft::cuda::UniqueId;
GRAFT_DRIVER_CALLS(EXPORT)
GRAFT_NVRTC_CALLS(EXPORT)
GRAFT_CUBLAS_CALLS(EXPORT)
GRAFT_NCCL_CALLS(EXPORT)

namespace nvidia {

void require(bool holds, const char* otherwise);
/// Adds a line to the file that DOUBLE_CALLS names, if any.
void note(const char* call);

struct Work {
  std::function<void()> run;
  std::vector<Address> uses;  ///< Memory and modules, which must outlive it.
};

struct Stream {
  void add(Work work);
  /// Runs the first `count` pieces of work that it was ever given; by default, all.
  void advance(size_t count = SIZE_MAX);

  std::deque<Work> pending;
  size_t done = 0;
  std::optional<std::vector<Work>> captured;
};

/// Is held by every call that needs a context, and checks that there is one.
struct Call {
  Call();
  std::unique_lock<std::recursive_mutex> lock;
};

/// Each checks that the thing is alive, and belongs to the current context.
Stream& stream_of(Handle handle);
void check_on_device(const void* start, size_t bytes);

/// What NVRTC made, loaded.
struct Module {
  explicit Module(const void* image);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  size_t arity() const;
  void run(unsigned blocks, unsigned threads, const std::vector<Address>& arguments) const;

  void* library;
};

}  // namespace nvidia
