// A program of its own that builds one kernel. A platform's compiler may crash or hang, and PoCL's
// leaks, and builds only one at a time in a process.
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

void show_log(cl_program program, cl_device_id id) {
  size_t size = 0;
  clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::vector<char> log(size + 1);
  clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  std::cerr << log.data() << '\n';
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
  const char* text = source.c_str();
  cl_program program = clCreateProgramWithSource(context, 1, &text, nullptr, &error);
  check(error, "clCreateProgramWithSource");
  error = clBuildProgram(program, 1, &id, words[2], nullptr, nullptr);
  if (error != CL_SUCCESS) show_log(program, id);
  check(error, "clBuildProgram");

  size_t size = 0;
  check(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr),
        "clGetProgramInfo");
  std::string binary(size, '\0');
  char* start = binary.data();
  check(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof start, &start, nullptr),
        "clGetProgramInfo");
  std::_Exit(std::ofstream(words[4], std::ios::binary) << binary << std::flush ? 0 : 1);
}
