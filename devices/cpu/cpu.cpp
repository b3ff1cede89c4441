// The `cpu` device: malloc, a C compiler and threads, behind the same ABI as any other chip.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "device.h"

const graft_host* graft::cpu::host = nullptr;

namespace {

using graft::cpu::address, graft::cpu::guarded, graft::cpu::host;

constexpr const char* no_compiler =
    "there is no C compiler, so models run on slower kernels: install gcc or clang";

enum Option { isa_option, compiler_option };
const graft_option options[] = {
    {"isa", "auto", "auto avx512 avx2 neon portable", "The vector instructions that kernels use."},
    {"compiler", "", nullptr, "The C compiler. By default, the first of cc, gcc and clang."},
};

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
          return guarded([&] { *device = new graft_device(*settings, nullptr); });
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
    .rest = [](graft_device* device) { device->pool.rest(); },
    .open_target =
        [](const graft_settings* settings, const char* chip, graft_device** device) {
          return guarded([&] { *device = new graft_device(*settings, chip); });
        },
    .allocate_shared = graft::cpu::allocate_shared,
    .open_shared = graft::cpu::open_shared,
    .free_shared = graft::cpu::free_shared,
};

graft::cpu::Compiler compiler_for(const graft::cpu::Machine& machine,
                                  const graft_settings& settings) {
  std::string program = settings.options[compiler_option];
  if (program.empty() && machine.architecture != graft::cpu::own_architecture)
    program = machine.architecture + "-linux-gnu-gcc";
  std::vector<std::string> flags = machine.flags;
  if (settings.wants_symbols != 0) flags.emplace_back("-g");
  return {program, flags};
}

}  // namespace

graft_device::graft_device(const graft_settings& settings, const char* chip)
    : threads(settings.threads),
      is_absent(chip != nullptr && *chip != 0),
      has_symbols(settings.wants_symbols != 0),
      machine(is_absent ? graft::cpu::machine_named(chip)
                        : graft::cpu::inspect_machine(settings.options[isa_option])),
      compiler(compiler_for(machine, settings)),
      pool(settings.threads),
      text(machine.model + ", " + machine.isa + ", " +
           (compiler.path().empty() ? "no C compiler" : compiler.path())),
      identity(compiler.identity() + "\n" + machine.features),
      target(graft::cpu::target_of(machine, settings.threads)),
      generated(graft::cpu::generated_provider(*this)),
      providers{&generated} {
  const graft_provider* library = graft::cpu::library_provider();
  if (library == nullptr) text += ", built without oneDNN (libdnnl-dev)";
  if (library != nullptr && !is_absent) providers.push_back(library);
  description = {.size = sizeof description,
                 .text = text.c_str(),
                 .provider_count = providers.size(),
                 .providers = providers.data(),
                 // A core at 2.5 GHz does two vector multiply-adds in a cycle.
                 .speeds = {.flops = 2.5e9 * machine.vector_bytes * threads,
                            .memory_bytes = 10e9 * std::min(threads, 8)},
                 .warning = compiler.path().empty() ? no_compiler : nullptr};
}

const graft_plugin* graft_plugin_init(const graft_host* engine) {
  host = engine;
  return &plugin;
}
