// The three providers, and what they have in common.
#pragma once

#include "device.h"

/// Its code lies in device memory, so it cannot be leaked, or released early, unnoticed.
struct graft_kernel {
  explicit graft_kernel(graft_device& device) : code(device.memory, GRAFT_ALIGNMENT, "a kernel") {}
  virtual ~graft_kernel() = default;

  const graft::simnpu::Allocation code;
};

namespace graft::simnpu {

const graft_provider& generated_provider(const Overflow& overflow);
extern const graft_provider library_provider, graph_provider;

bool is_matrix_work(const graft_node& node);
/// Throws a refusal of what the chip cannot do, whichever provider is asked.
void check_chip(const graft_region& region);
void release_kernel(graft_device* device, graft_kernel* kernel);

/// Gathers the memory that one launch uses, and queues its work.
class Launch {
 public:
  /// Nothing may fail between this and `submit`.
  Launch(graft_device& device, const graft_kernel& kernel, const graft_launch& launch);

  std::byte* read(graft_buffer buffer, uint64_t bytes);
  std::byte* write(graft_buffer buffer, uint64_t bytes);
  /// Null if there is none.
  int64_t* status();
  void submit(std::function<void()> work);

 private:
  graft_device& device_;
  const graft_launch& launch_;
  Turn turn_;
};

}  // namespace graft::simnpu
