// A program of its own that builds one kernel. A platform's compiler may crash or hang, and PoCL's
// leaks, and builds only one at a time in a process. GPUs do without it.
//
//   opencl_compiler DEVICE OPTIONS SOURCE BINARY
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>

#include "platform.h"

namespace {

void check(cl_int error, const char* call) {
  if (error == CL_SUCCESS) return;
  std::cerr << call << " gave " << graft::opencl::error_name(error) << '\n';
  std::_Exit(1);
}

}  // namespace

int main(int count, char** words) {
  const std::vector<cl_device_id>& devices = graft::opencl::all_devices().usable;
  const size_t index = count == 5 ? std::strtoul(words[1], nullptr, 10) : SIZE_MAX;
  if (index >= devices.size()) check(CL_DEVICE_NOT_AVAILABLE, "finding the device");
  cl_device_id id = devices[index];
  cl_int error = CL_SUCCESS;
  cl_context context = graft::opencl::create_context(id, error);
  check(error, "clCreateContext");

  const std::string source = (std::ostringstream() << std::ifstream(words[3]).rdbuf()).str();
  std::string binary, log;
  error = graft::opencl::compile(context, id, source.c_str(), words[2], binary, log);
  if (error != CL_SUCCESS) std::cerr << log << '\n';
  check(error, "building");
  std::_Exit(std::ofstream(words[4], std::ios::binary) << binary << std::flush ? 0 : 1);
}
