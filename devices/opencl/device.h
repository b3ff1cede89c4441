// What the parts of the OpenCL plugin share.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <graft/plugin.h>

#include <atomic>
#include <memory>
#include <string>
#include <vector>

namespace graft::opencl {

extern const graft_host* host;

/// Gives GRAFT_OK, or records that it failed to do `what`.
graft_status checked(cl_int error, const char* what);

template <auto release>
struct Releasing {
  void operator()(auto* handle) const { release(handle); }
};
template <class Handle, auto release>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releasing<release>>;

/// Of every platform, GPUs first. If there is none, `problem` says why.
struct Devices {
  std::vector<cl_device_id> usable;
  std::string problem;
};
const Devices& all_devices();

template <class T>
T property(cl_device_id id, cl_device_info name) {
  T value{};
  clGetDeviceInfo(id, name, sizeof value, &value, nullptr);
  return value;
}
std::string text_property(cl_device_id id, cl_device_info name);

/// Fills in the device's target, provider and description.
void describe_kernels(graft_device& device, bool in_lockstep);

}  // namespace graft::opencl

struct graft_device {
  cl_device_id id;
  graft::opencl::Owned<cl_context, clReleaseContext> context;
  /// For the copies that name no stream.
  graft::opencl::Owned<cl_command_queue, clReleaseCommandQueue> own_queue;
  std::atomic<uint64_t> bytes_in_use = 0;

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
