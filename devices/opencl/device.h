// What the parts of the OpenCL plugin share.
#pragma once

#include <graft/plugin.h>

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>

#include "platform.h"

namespace graft::opencl {

extern const graft_host* host;

/// Gives GRAFT_OK, or records that it failed to do `what`.
graft_status checked(cl_int error, const char* what);

struct Program {
  std::string binary;
  Owned<cl_program, clReleaseProgram> handle;
};

/// Fills in the device's target, provider and description.
void describe_kernels(graft_device& device, bool in_lockstep);

}  // namespace graft::opencl

struct graft_device {
  int index;
  cl_device_id id;
  graft::opencl::Owned<cl_context, clReleaseContext> context;
  /// For the copies that name no stream.
  graft::opencl::Owned<cl_command_queue, clReleaseCommandQueue> own_queue;
  std::atomic<uint64_t> bytes_in_use = 0;
  std::deque<std::shared_ptr<const graft::opencl::Program>> programs;  ///< The latest to be loaded.
  std::mutex programs_mutex;

  std::string build_options, prelude, identity, text;
  graft_target target;
  graft_provider provider;
  const graft_provider* providers = &provider;
  graft_description description;
};

struct graft_memory {
  graft::opencl::Owned<cl_mem, clReleaseMemObject> buffer;
  uint64_t bytes;
};

struct graft_stream {
  graft::opencl::Owned<cl_command_queue, clReleaseCommandQueue> queue;
};
