// The `cpu` device: malloc, a C compiler and threads, behind the same ABI as any other chip.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <vector>

#include "compiler.h"
#include "graft/plugin.h"
#include "machine.h"
#include "pool.h"

using graft::cpu::Library;

struct graft_kernel : Library {
  using Library::Library;
};

struct graft_device {
  explicit graft_device(const graft_settings& settings);

  graft::cpu::Machine machine;
  graft::cpu::Compiler compiler;
  graft::cpu::Pool pool;
  std::string text, identity;
  graft_target target;
  graft_provider generated;
  const graft_provider* providers[1] = {&generated};
  graft_description description;
};

namespace {

const graft_host* host = nullptr;

constexpr const char* no_compiler =
    "there is no C compiler, so models run on slower kernels: install gcc or clang";

enum Option { isa_option, compiler_option };
const graft_option options[] = {
    {"isa", "auto", "auto avx512 avx2 portable", "The vector instructions that kernels use."},
    {"compiler", "", nullptr, "The C compiler. By default, the first of cc, gcc and clang."},
};

template <class Work>
graft_status guarded(Work work) {
  try {
    work();
    return GRAFT_OK;
  } catch (const std::invalid_argument& error) {
    return host->fail(GRAFT_REFUSED, "%s", error.what());
  } catch (const std::exception& error) {
    return host->fail(GRAFT_FAILED, "%s", error.what());
  }
}

char* address(graft_buffer buffer) {
  return reinterpret_cast<char*>(buffer.memory) + buffer.offset;
}

graft_status supports(graft_device* device, const graft_region* /*region*/,
                      graft_terms* /*terms*/) {
  if (!device->compiler.path().empty()) return GRAFT_OK;
  return host->fail(GRAFT_REFUSED, "there is no C compiler: install gcc or clang");
}

graft_status prepare(graft_device* device, const graft_region* region, graft_kernel** kernel) {
  *kernel = nullptr;
  guarded([&] {
    std::string library = device->compiler.compile(*host, region->source);
    if (!library.empty()) *kernel = new graft_kernel(std::move(library));
  });
  return *kernel != nullptr ? GRAFT_OK : GRAFT_FAILED;
}

graft_status launch(graft_device* device, graft_kernel* kernel, const graft_launch* launch) {
  return guarded([&] {
    thread_local std::vector<void*> pointers;
    pointers.clear();
    for (size_t i = 0; i < launch->buffer_count; ++i)
      pointers.push_back(address(launch->buffers[i]));
    const auto call = [main = kernel->main(), buffers = pointers.data(), l = *launch](int64_t task,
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
  *bytes = kernel->bytes().data();
  *count = kernel->bytes().size();
  return GRAFT_OK;
}

graft_status load(graft_device* /*device*/, const void* bytes, size_t count,
                  graft_kernel** kernel) {
  return guarded([&] { *kernel = new graft_kernel({static_cast<const char*>(bytes), count}); });
}

graft_status allocate(graft_device* /*device*/, uint64_t bytes, graft_memory** memory) {
  if (posix_memalign(reinterpret_cast<void**>(memory), GRAFT_ALIGNMENT, bytes) == 0)
    return GRAFT_OK;
  return host->fail(GRAFT_OUT_OF_MEMORY, "out of host memory");
}

graft_status upload(graft_device*, graft_stream*, graft_buffer to, const void* from,
                    uint64_t bytes) {
  std::memcpy(address(to), from, bytes);
  return GRAFT_OK;
}

graft_status download(graft_device*, graft_stream*, void* to, graft_buffer from, uint64_t bytes) {
  std::memcpy(to, address(from), bytes);
  return GRAFT_OK;
}

const graft_plugin plugin = {
    .size = sizeof plugin,
    .abi_major = GRAFT_ABI_MAJOR,
    .name = "cpu",
    .count = [](int32_t* devices) { return *devices = 1, GRAFT_OK; },
    .open =
        [](const graft_settings* settings, graft_device** device) {
          return guarded([&] { *device = new graft_device(*settings); });
        },
    .close = [](graft_device* device) { delete device; },
    .describe = [](graft_device* device) -> const graft_description* {
      return &device->description;
    },
    .allocate = allocate,
    .free = [](graft_device*, graft_memory* memory) { std::free(memory); },
    .upload = upload,
    .download = download,
    .option_count = std::size(options),
    .options = options,
    .wrap = [](graft_device*, void* memory) { return static_cast<graft_memory*>(memory); },
};

}  // namespace

graft_device::graft_device(const graft_settings& settings)
    : machine(graft::cpu::inspect_machine(settings.options[isa_option])),
      compiler(settings.options[compiler_option], machine.flags),
      pool(settings.threads),
      text(machine.model + ", " + machine.isa + ", " +
           (compiler.path().empty() ? "no C compiler" : compiler.path())),
      identity(compiler.identity() + "\n" + machine.features),
      target{.size = sizeof target,
             .vector_bytes = machine.vector_bytes,
             .registers = machine.registers,
             .workers = settings.threads,
             .cache_bytes = machine.cache_bytes,
             .prelude = machine.prelude.c_str()},
      generated{.size = sizeof generated,
                .name = "generated",
                .kind = GRAFT_GENERATED,
                .target = &target,
                .identity = identity.c_str(),
                .supports = supports,
                .prepare = prepare,
                .launch = launch,
                .release = [](graft_device*, graft_kernel* kernel) { delete kernel; },
                .save = save,
                .load = load},
      description{.size = sizeof description,
                  .text = text.c_str(),
                  .provider_count = std::size(providers),
                  .providers = providers,
                  // A core at 2.5 GHz does two vector multiply-adds in a cycle.
                  .speeds = {.flops = 2.5e9 * machine.vector_bytes * settings.threads,
                             .memory_bytes = 10e9 * std::min(settings.threads, 8)},
                  .warning = compiler.path().empty() ? no_compiler : nullptr} {}

const graft_plugin* graft_plugin_init(const graft_host* engine) {
  host = engine;
  return &plugin;
}
