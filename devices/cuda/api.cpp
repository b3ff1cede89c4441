#include "api.h"

#include <dlfcn.h>

#include <vector>

namespace graft::cuda {
namespace {

using Names = std::vector<std::string>;

/// The toolkit's libraries that the driver can serve, newest first.
Names versions_of(const std::string& library) {
  int version = 13000;
  if (driver().problem.empty()) driver().cuDriverGetVersion(&version);
  Names names;
  for (int major = version / 1000; major >= 12; --major)
    for (const char* folder : {"", "/usr/local/cuda/lib64/"})
      names.push_back(folder + library + ".so." + std::to_string(major));
  return names;
}

/// The first that loads. Whatever has the calls stays loaded for good.
void* open_any(const Names& names) {
  for (const std::string& name : names)
    if (void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  return nullptr;
}

#define GRAFT_FIND(name, ...)                                                 \
  calls.name = reinterpret_cast<decltype(calls.name)>(dlsym(library, #name)); \
  if (calls.name == nullptr) calls.problem = "NVIDIA's libraries are too old: they lack " #name;
#define GRAFT_LOAD(Library, CALLS, names, absence)                 \
  static const Library loaded = [] {                               \
    Library calls;                                                 \
    void* library = open_any(names);                               \
    if (library == nullptr) return calls.problem = absence, calls; \
    CALLS(GRAFT_FIND)                                              \
    return calls;                                                  \
  }();                                                             \
  return loaded

}  // namespace

const Driver& driver() {
  GRAFT_LOAD(Driver, GRAFT_DRIVER_CALLS, {"libcuda.so.1"},
             "there is no NVIDIA driver (libcuda.so.1): install one for CUDA 12 or later");
}

const Nvrtc& nvrtc() {
  GRAFT_LOAD(Nvrtc, GRAFT_NVRTC_CALLS, versions_of("libnvrtc"),
             "there is no NVRTC of CUDA 12 or later that the driver supports: put libnvrtc on "
             "LD_LIBRARY_PATH");
}

const Cublas& cublas() {
  GRAFT_LOAD(Cublas, GRAFT_CUBLAS_CALLS, versions_of("libcublasLt"), "there is no cuBLASLt");
}

const Nccl& nccl() {
  GRAFT_LOAD(Nccl, GRAFT_NCCL_CALLS, Names({"libnccl.so.2", "/usr/local/cuda/lib64/libnccl.so.2"}),
             "there is no NCCL");
}

}  // namespace graft::cuda
