// The `cpu` device's generated kernels, with its prelude, target and compiler flags, on a processor
// that qemu emulates. Each launch is a process, which is handed all the memory that it names.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <stdexcept>

#include "compiler.h"
#include "image.h"
#include "machine.h"

namespace {

using graft::cpu::Compiler, graft::cpu::Machine;
using Words = std::vector<std::string>;

const graft_host* host = nullptr;

enum Option { isa_option, compiler_option };
const graft_option options[] = {
    {"isa", "neon", "neon neon_bf16 avx2", "The vector instructions of the emulated processor."},
    {"compiler", "gcc", "gcc clang", "The cross-compiler."},
};

/// The oldest that has the instruction set, so that any later instruction is a fault.
struct Processor {
  std::string isa, features, architecture, model;

  std::string triple() const { return architecture + "-linux-gnu"; }
};

const std::map<std::string, Processor> processors = {
    {"neon", {"neon", "", "aarch64", "cortex-a53"}},
    {"neon_bf16", {"neon", " bf16", "aarch64", "max"}},
    {"avx2", {"avx2", "", "x86_64", "Haswell"}},
};

Machine machine_of(const Processor& processor) {
  Machine machine = graft::cpu::machine_with(processor.isa);
  machine.features = processor.features;
  add_extensions(machine);
  return machine;
}

Compiler cross_compiler(const Processor& processor, const Machine& machine,
                        const std::string& name) {
  Words flags = machine.flags;
  if (name == "gcc") return {processor.triple() + "-gcc", flags};
  flags.push_back("--target=" + processor.triple());
  return {name, flags};
}

/// The bytes of the command's `{output}`.
std::string run(const Words& command, std::string_view source) {
  std::vector<const char*> words;
  for (const std::string& word : command) words.push_back(word.c_str());
  words.push_back(nullptr);
  void* bytes = nullptr;
  size_t count = 0;
  if (host->run_compiler(words.data(), source.data(), source.size(), &bytes, &count) != GRAFT_OK)
    return "";
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  return {static_cast<const char*>(bytes), count};
}

/// The path of the runner for a processor; empty if it cannot be built. It is built here so that
/// the tests need not be configured again once a cross-compiler is installed.
std::string runner_for(const Processor& processor) {
  static std::mutex mutex;
  static std::map<std::string, int> files;
  const std::lock_guard lock(mutex);
  if (!files.contains(processor.architecture)) {
    const std::string root = ROOT;
    const std::string program =
        run({processor.triple() + "-gcc", "-I" + root + "/include",
             "-I" + root + "/tests/plugins/emulated", "{source}.c", "-o", "{output}", "-ldl"},
            "#include \"runner.c\"\n");
    const int file = program.empty() ? -1 : memfd_create("runner", MFD_CLOEXEC);
    if (file < 0 || write(file, program.data(), program.size()) != std::ssize(program)) return "";
    files[processor.architecture] = file;
  }
  return "/proc/" + std::to_string(getpid()) + "/fd/" +
         std::to_string(files[processor.architecture]);
}

}  // namespace

struct graft_memory {
  std::unique_ptr<char, void (*)(void*)> data;
  size_t bytes;
};

struct graft_kernel {
  std::string library;
};

struct graft_device {
  explicit graft_device(const graft_settings& settings);

  Processor processor;
  Machine machine;
  Compiler compiler;
  std::string emulator, identity;
  graft_target target;
  graft_provider provider;
  const graft_provider* providers = &provider;
  graft_description description;
};

namespace {

class Image {
 public:
  int64_t add(const void* data, size_t bytes) {
    bytes_.resize((bytes_.size() + GRAFT_ALIGNMENT - 1) / GRAFT_ALIGNMENT * GRAFT_ALIGNMENT);
    const int64_t place = std::ssize(bytes_);
    if (bytes > 0) bytes_.append(static_cast<const char*>(data), bytes);
    return place;
  }

  int64_t add(graft_buffer buffer) {
    if (buffer.memory == nullptr) return 0;
    if (!places_.contains(buffer.memory))
      places_[buffer.memory] = add(buffer.memory->data.get(), buffer.memory->bytes);
    return places_[buffer.memory] + static_cast<int64_t>(buffer.offset);
  }

  const std::string& finish(const Header& header) {
    std::memcpy(bytes_.data(), &header, sizeof header);
    return bytes_;
  }

  /// Only what has changed is written, since other launches may be using the rest.
  void take_back(const std::string& after) const {
    for (const auto& [memory, place] : places_)
      for (size_t i = 0; i < memory->bytes; ++i)
        if (after[place + i] != bytes_[place + i]) memory->data.get()[i] = after[place + i];
  }

 private:
  std::string bytes_ = std::string(sizeof(Header), '\0');
  std::map<graft_memory*, int64_t> places_;
};

graft_status launch(graft_device* device, graft_kernel* kernel, const graft_launch* how) {
  const std::string runner = runner_for(device->processor);
  if (runner.empty()) return GRAFT_FAILED;
  Image image;
  std::vector<int64_t> buffers;
  for (const graft_buffer buffer : std::span(how->buffers, how->buffer_count))
    buffers.push_back(image.add(buffer));
  const Header header{.library = image.add(kernel->library.data(), kernel->library.size()),
                      .library_bytes = std::ssize(kernel->library),
                      .buffers = image.add(buffers.data(), buffers.size() * sizeof(int64_t)),
                      .buffer_count = std::ssize(buffers),
                      .symbols = image.add(how->symbols, how->symbol_count * sizeof(int64_t)),
                      .status = image.add(how->status),
                      .scratch = image.add(how->scratch),
                      .scratch_bytes = static_cast<int64_t>(how->scratch_bytes),
                      .tasks = how->tasks,
                      .workers = device->target.workers};
  const std::string after =
      run({device->emulator, "-cpu", device->processor.model, "-L",
           "/usr/" + device->processor.triple(), runner, "{source}", "{output}"},
          image.finish(header));
  if (after.empty()) return GRAFT_FAILED;
  image.take_back(after);
  return GRAFT_OK;
}

graft_status prepare(graft_device* device, const graft_region* region, graft_kernel** kernel) {
  std::string library = device->compiler.compile(*host, region->source);
  if (library.empty()) return GRAFT_FAILED;
  *kernel = new graft_kernel{std::move(library)};
  return GRAFT_OK;
}

graft_status save(graft_device*, graft_kernel* kernel, const void** bytes, size_t* count) {
  *bytes = kernel->library.data();
  *count = kernel->library.size();
  return GRAFT_OK;
}

graft_status load(graft_device*, const void* bytes, size_t count, graft_kernel** kernel) {
  *kernel = new graft_kernel{{static_cast<const char*>(bytes), count}};
  return GRAFT_OK;
}

graft_status open(const graft_settings* settings, graft_device** device) {
  try {
    *device = new graft_device(*settings);
    return GRAFT_OK;
  } catch (const std::invalid_argument& missing) {
    return host->fail(GRAFT_REFUSED, "%s; `make test-packages` installs it", missing.what());
  }
}

graft_status allocate(graft_device*, uint64_t bytes, graft_memory** memory) {
  char* data = static_cast<char*>(std::malloc(bytes));
  if (data == nullptr) return host->fail(GRAFT_OUT_OF_MEMORY, "out of host memory");
  *memory = new graft_memory{{data, std::free}, bytes};
  return GRAFT_OK;
}

graft_status upload(graft_device*, graft_stream*, graft_buffer to, const void* from,
                    uint64_t bytes) {
  std::memcpy(to.memory->data.get() + to.offset, from, bytes);
  return GRAFT_OK;
}

graft_status download(graft_device*, graft_stream*, void* to, graft_buffer from, uint64_t bytes) {
  std::memcpy(to, from.memory->data.get() + from.offset, bytes);
  return GRAFT_OK;
}

const graft_plugin plugin = {
    .size = sizeof plugin,
    .abi_major = GRAFT_ABI_MAJOR,
    .name = "emulated",
    .count = [](int32_t* devices) { return *devices = 1, GRAFT_OK; },
    .open = open,
    .close = [](graft_device* device) { delete device; },
    .describe = [](graft_device* d) -> const graft_description* { return &d->description; },
    .allocate = allocate,
    .free = [](graft_device*, graft_memory* memory) { delete memory; },
    .upload = upload,
    .download = download,
    .option_count = std::size(options),
    .options = options,
};

}  // namespace

graft_device::graft_device(const graft_settings& settings)
    : processor(processors.at(settings.options[isa_option])),
      machine(machine_of(processor)),
      compiler(cross_compiler(processor, machine, settings.options[compiler_option])),
      emulator(graft::cpu::find_program("qemu-" + processor.architecture)),
      identity(compiler.identity()),
      target(graft::cpu::target_of(machine, settings.threads)),
      provider{.size = sizeof provider,
               .name = "generated",
               .kind = GRAFT_GENERATED,
               .target = &target,
               .identity = identity.c_str(),
               .prepare = prepare,
               .launch = launch,
               .release = [](graft_device*, graft_kernel* kernel) { delete kernel; },
               .save = save,
               .load = load},
      description{.size = sizeof description,
                  .text = "the cpu device's kernels, under qemu",
                  .provider_count = 1,
                  .providers = &providers} {
  for (const std::string& tool : {"qemu-" + processor.architecture, processor.triple() + "-gcc"})
    if (graft::cpu::find_program(tool).empty())
      throw std::invalid_argument("cannot find '" + tool + "'");
}

const graft_plugin* graft_plugin_init(const graft_host* engine) {
  host = engine;
  return &plugin;
}
