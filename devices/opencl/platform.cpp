#include "platform.h"

#include <algorithm>
#include <map>

namespace graft::opencl {
namespace {

/// Why the generated kernels cannot run there; empty if they can.
std::string shortcoming(cl_device_id id) {
  // "OpenCL C 1.2 ...". Versions have one digit on each side.
  if (text_property(id, CL_DEVICE_OPENCL_C_VERSION) < "OpenCL C 1.2") return "predates OpenCL 1.2";
  if (property<cl_bool>(id, CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE) return "has no compiler";
  if (property<cl_bool>(id, CL_DEVICE_ENDIAN_LITTLE) == CL_FALSE) return "is big-endian";
  if (text_property(id, CL_DEVICE_PROFILE) != "FULL_PROFILE" &&
      text_property(id, CL_DEVICE_EXTENSIONS).find("cles_khr_int64") == std::string::npos)
    return "has no 64-bit integers";
  return "";
}

Devices find_devices() {
  cl_uint count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0)
    return {
        {},
        "there is no OpenCL platform: install your GPU's driver, or pocl-opencl-icd for the CPU"};
  std::vector<cl_platform_id> platforms(count);
  clGetPlatformIDs(count, platforms.data(), nullptr);

  Devices found{{}, "no OpenCL platform has a device: check its driver with clinfo"};
  for (cl_platform_id platform : platforms) {
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    std::vector<cl_device_id> ids(count);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids.data(), nullptr);
    for (cl_device_id id : ids) {
      const std::string lack = shortcoming(id);
      if (lack.empty()) found.usable.push_back(id);
      if (!lack.empty()) found.problem = text_property(id, CL_DEVICE_NAME) + " " + lack;
    }
  }
  std::stable_partition(found.usable.begin(), found.usable.end(), [](cl_device_id id) {
    return (property<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
  });
  return found;
}

}  // namespace

const Devices& all_devices() {
  static const Devices devices = find_devices();
  return devices;
}

std::string text_property(cl_device_id id, cl_device_info name) {
  size_t size = 0;
  clGetDeviceInfo(id, name, 0, nullptr, &size);
  std::string text(size, '\0');
  clGetDeviceInfo(id, name, size, text.data(), nullptr);
  return text.substr(0, text.find('\0'));
}

cl_context create_context(cl_device_id id, cl_int& error) {
  const cl_context_properties properties[] = {
      CL_CONTEXT_PLATFORM, property<cl_context_properties>(id, CL_DEVICE_PLATFORM), 0};
  return clCreateContext(properties, 1, &id, nullptr, nullptr, &error);
}

std::string error_name(cl_int error) {
#define NAMED(code) \
  { code, #code }
  static const std::map<cl_int, const char*> names = {
      NAMED(CL_DEVICE_NOT_AVAILABLE),
      NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE),
      NAMED(CL_OUT_OF_RESOURCES),
      NAMED(CL_OUT_OF_HOST_MEMORY),
      NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
      NAMED(CL_BUILD_PROGRAM_FAILURE),
      NAMED(CL_INVALID_VALUE),
      NAMED(CL_INVALID_BINARY),
      NAMED(CL_INVALID_BUILD_OPTIONS),
      NAMED(CL_INVALID_WORK_GROUP_SIZE),
      NAMED(CL_INVALID_BUFFER_SIZE)};
#undef NAMED
  return names.contains(error) ? names.at(error) : "the error " + std::to_string(error);
}

cl_int compile(cl_context context, cl_device_id id, const char* source, const char* options,
               std::string& binary, std::string& log) {
  cl_int error = CL_SUCCESS;
  const Owned<cl_program, clReleaseProgram> owner(
      clCreateProgramWithSource(context, 1, &source, nullptr, &error));
  cl_program program = owner.get();
  if (error != CL_SUCCESS) return error;
  size_t size = 0;
  error = clBuildProgram(program, 1, &id, options, nullptr, nullptr);
  if (error == CL_SUCCESS) {
    error = clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr);
    binary.resize(size);
    char* start = binary.data();
    if (error == CL_SUCCESS)
      error = clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof start, &start, nullptr);
  } else {
    clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
    std::vector<char> text(size + 1);
    clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, size, text.data(), nullptr);
    log = text.data();
  }
  return error;
}

}  // namespace graft::opencl
