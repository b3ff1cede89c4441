// Finding devices through the ICD loader, and naming its errors.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <string>
#include <vector>

namespace graft::opencl {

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

cl_context create_context(cl_device_id id, cl_int& error);
std::string error_name(cl_int error);

}  // namespace graft::opencl
