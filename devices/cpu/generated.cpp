// The `generated` provider: the C compiler, dlopen and the thread pool.
#include <optional>

#include "device.h"

struct graft_kernel {
  graft_kernel(const graft_device& device, std::string image) : bytes(std::move(image)) {
    if (!device.is_absent) main = library.emplace(bytes, device.has_symbols).main();
  }

  const std::string bytes;
  std::optional<graft::cpu::Library> library;
  graft_main_function* main = nullptr;
};

namespace graft::cpu {
namespace {

graft_status supports(graft_device* device, const graft_region* /*region*/,
                      graft_terms* /*terms*/) {
  if (!device->compiler.path().empty()) return GRAFT_OK;
  return host->fail(GRAFT_REFUSED, "there is no C compiler: install gcc or clang");
}

graft_status prepare(graft_device* device, const graft_region* region, graft_kernel** kernel) {
  *kernel = nullptr;
  guarded([&] {
    std::string library = device->compiler.compile(*host, region->source);
    if (!library.empty()) *kernel = new graft_kernel(*device, std::move(library));
  });
  return *kernel != nullptr ? GRAFT_OK : GRAFT_FAILED;
}

graft_status launch(graft_device* device, graft_kernel* kernel, const graft_launch* launch) {
  return guarded([&] {
    thread_local std::vector<void*> pointers;
    pointers.clear();
    for (size_t i = 0; i < launch->buffer_count; ++i)
      pointers.push_back(address(launch->buffers[i]));
    const auto call = [main = kernel->main, buffers = pointers.data(), l = *launch](int64_t task,
                                                                                    int worker) {
      main(buffers, l.symbols, task, l.tasks, address(l.scratch) + worker * l.scratch_bytes,
           reinterpret_cast<int64_t*>(address(l.status)));
    };
    device->pool.run(
        launch->tasks,
        [](const void* context, int64_t task, int worker) {
          (*static_cast<decltype(&call)>(context))(task, worker);
        },
        &call);
  });
}

graft_status save(graft_device* /*device*/, graft_kernel* kernel, const void** bytes,
                  size_t* count) {
  *bytes = kernel->bytes.data();
  *count = kernel->bytes.size();
  return GRAFT_OK;
}

graft_status load(graft_device* device, const void* bytes, size_t count, graft_kernel** kernel) {
  return guarded([&] {
    *kernel = new graft_kernel(*device, {static_cast<const char*>(bytes), count});
  });
}

}  // namespace

graft_provider generated_provider(const graft_device& device) {
  return {.size = sizeof(graft_provider),
          .name = "generated",
          .kind = GRAFT_GENERATED,
          .target = &device.target,
          .identity = device.identity.c_str(),
          .supports = supports,
          .prepare = prepare,
          .launch = launch,
          .release = [](graft_device*, graft_kernel* kernel) { delete kernel; },
          .save = save,
          .load = load,
          .needs = device.machine.needs.c_str(),
          .offers = device.machine.offers.c_str()};
}

}  // namespace graft::cpu
