// Finding devices through the ICD loader, and naming its errors.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <vector>

namespace graft::opencl {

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
/// A simulator claims to be of every type, and so is of none.
inline bool is_of_type(cl_device_id id, cl_device_type type) {
  return (property<cl_device_type>(id, CL_DEVICE_TYPE) & ~cl_device_type{CL_DEVICE_TYPE_DEFAULT}) ==
         type;
}
std::string text_property(cl_device_id id, cl_device_info name);

cl_context create_context(cl_device_id id, cl_int& error);
std::string error_name(cl_int error);

/// Builds a source into a binary, or else gives the compiler's log.
cl_int compile(cl_context context, cl_device_id id, const char* source, const char* options,
               std::string& binary, std::string& log);

}  // namespace graft::opencl
