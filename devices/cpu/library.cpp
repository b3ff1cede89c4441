// The `library` provider: oneDNN, which is loaded when it is first asked about an op.
#include <dlfcn.h>

#include <filesystem>

#include "device.h"
#include "onednn/onednn.h"

namespace graft::cpu {
namespace {

// Worked out while the plugin loads: its path may be relative to a working folder that changes.
const std::filesystem::path module_path = [] {
  Dl_info plugin{};
  dladdr(static_cast<const void*>(&host), &plugin);
  std::error_code ignored;
  return std::filesystem::absolute(plugin.dli_fname, ignored).replace_filename("cpu_onednn.so");
}();

const OneDnn& onednn() {
  static const auto [calls, problem] = []() -> std::pair<const OneDnn*, std::string> {
    void* module = dlopen(module_path.c_str(), RTLD_NOW | RTLD_LOCAL);
    const void* found = module != nullptr ? dlsym(module, "graft_onednn") : nullptr;
    return {static_cast<const OneDnn*>(found), found != nullptr ? "" : dlerror()};
  }();
  if (calls == nullptr) throw std::runtime_error("oneDNN cannot be loaded: " + problem);
  return *calls;
}

Primitive* primitive(graft_kernel* kernel) { return reinterpret_cast<Primitive*>(kernel); }

const graft_provider library = {
    .size = sizeof library,
    .name = "library",
    .kind = GRAFT_LIBRARY,
    .supports =
        [](graft_device* device, const graft_region* region, graft_terms* terms) {
          return guarded([&] { onednn().supports(*region, *terms, device->threads); });
        },
    .prepare =
        [](graft_device* device, const graft_region* region, graft_kernel** kernel) {
          return guarded([&] {
            *kernel = reinterpret_cast<graft_kernel*>(
                onednn().prepare(*region, device->threads).release());
          });
        },
    .launch =
        [](graft_device*, graft_kernel* kernel, const graft_launch* launch) {
          return guarded([&] { primitive(kernel)->launch(*launch); });
        },
    .release = [](graft_device*, graft_kernel* kernel) { delete primitive(kernel); },
    .habits = GRAFT_STATIC_SHAPES | GRAFT_OWNS_WEIGHTS | GRAFT_TAKES_EPILOGUES | GRAFT_LAST_RESORT,
    .workspace =
        [](graft_device*, graft_kernel* kernel, const graft_region*, uint64_t* bytes) {
          return guarded([&] { *bytes = primitive(kernel)->workspace(); });
        },
};

}  // namespace

const graft_provider* library_provider() {
  std::error_code ignored;
  return std::filesystem::exists(module_path, ignored) ? &library : nullptr;
}

}  // namespace graft::cpu
