// The `generated` provider. The host's C compiler stands in for the vendor's.
#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>
#include <span>

#include "providers.h"

namespace graft::simnpu {
namespace {

/// Unlike any host's, so that the generator's assumptions show.
constexpr graft_target ieee_target = {.size = sizeof(graft_target),
                                      .vector_bytes = 16,
                                      .registers = 16,
                                      .workers = 3,
                                      .cache_bytes = 192 << 10};

constexpr graft_target saturating_target = [] {
  graft_target target = ieee_target;
  target.prelude = R"(
__attribute__((visibility("default"))) int simnpu_has_saturated;
#define gk_to_f16(x)                                                                        \
  ({                                                                                        \
    const vf32 wide = (x);                                                                  \
    const vi32 is_held = (wide - wide == 0) & ((wide > 65504) | (wide < -65504));           \
    const vf32 end = gk_select(wide > 0, gk_splat(f32, 65504), gk_splat(f32, -65504));      \
    if (gk_any(is_held)) __atomic_store_n(&simnpu_has_saturated, 1, __ATOMIC_RELAXED);      \
    gk_portable_to_f16(gk_select(is_held, end, wide));                                      \
  })
)";
  return target;
}();

/// A shared library, loaded from its bytes.
class Compiled final : public graft_kernel {
 public:
  Compiled(graft_device& device, std::string image)
      : graft_kernel(device), bytes(std::move(image)) {
    // The loader knows a library by its path, so no two may ever have the same.
    static std::atomic<uint64_t> serial = 0;
    std::string path = std::filesystem::absolute(std::filesystem::temp_directory_path()) /
                       ("simnpu-" + std::to_string(++serial) + "-XXXXXX");
    const int file = mkstemp(path.data());
    if (file < 0) throw Failure{GRAFT_FAILED, "cannot create '" + path + "'"};
    const bool is_written = ::write(file, bytes.data(), bytes.size()) == std::ssize(bytes);
    close(file);
    if (is_written) library_.reset(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL));
    unlink(path.c_str());
    if (!library_) throw Failure{GRAFT_FAILED, is_written ? dlerror() : "cannot write " + path};
    main = reinterpret_cast<graft_main_function*>(dlsym(library_.get(), "graft_main"));
    if (main == nullptr) throw Failure{GRAFT_FAILED, "the compiler's output has no graft_main"};
    has_saturated = static_cast<int*>(dlsym(library_.get(), "simnpu_has_saturated"));
    spoilt_type = static_cast<int*>(dlsym(library_.get(), "simnpu_spoilt_type"));
  }

  const std::string bytes;
  graft_main_function* main = nullptr;
  int* has_saturated = nullptr;
  const int* spoilt_type = nullptr;  ///< Of its last output, if that is to be wrong.

 private:
  std::unique_ptr<void, int (*)(void*)> library_{nullptr, dlclose};
};

void supports(graft_device& /*device*/, const graft_region* region, graft_terms* terms) {
  check_chip(*region);
  // Compiled C does not reach the matrix unit, and has to make do with 4 lanes.
  if (is_matrix_work(*region->nodes[0])) terms->cost = 16;
}

void prepare(graft_device& device, const graft_region* region, graft_kernel** kernel) {
  require(region->source != nullptr, "a generated provider is given no source");
  static constexpr const char* compiler[] = {
      "cc",         "-O1",   "-std=gnu11",  "-fwrapv", "-fno-strict-aliasing",
      "-w",         "-pipe", "-fPIC",       "-shared", "-nostartfiles",
      "{source}.c", "-o",    "{output}.so", "-lm",     nullptr};
  static constexpr const char* sleeper[] = {"sh",       "-c",       "sleep 3600",
                                            "{source}", "{output}", nullptr};
  std::string source = region->source;
  if (device.faults.strike("compilation")) source = "#error an injected fault\n";
  if (const graft_dtype last = region->outputs[region->output_count - 1]->dtype;
      last >= GRAFT_F16 && std::any_of(region->nodes, region->nodes + region->node_count,
                                       [&](auto* node) { return device.faults.spoils(*node); }))
    source += "\nint simnpu_spoilt_type = " + std::to_string(last) + ";\n";

  void* bytes = nullptr;
  size_t count = 0;
  if (host->run_compiler(device.faults.strike("compilation_hang") ? sleeper : compiler,
                         source.data(), source.size(), &bytes, &count) != GRAFT_OK)
    throw Failure{GRAFT_FAILED};
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  *kernel = new Compiled(device, {static_cast<const char*>(bytes), count});
}

void launch(graft_device& device, graft_kernel* kernel, const graft_launch* how) {
  require(how->tasks > 0, "a kernel is launched with no tasks");
  Launch launch(device, *kernel, *how);
  // A launch says neither how long its buffers are nor, once saved, which are outputs. The first
  // byte of each is surely read or written, and the last buffer is surely an output.
  const std::span all(how->buffers, how->buffer_count);
  std::vector<void*> buffers(all.size(), launch.write(all.back(), 1));
  for (size_t i = 0; i + 1 < all.size(); ++i)
    if (how->in_place == 0 || all[i].memory != all.back().memory ||
        all[i].offset != all.back().offset)
      buffers[i] = launch.read(all[i], 1);
  const uint64_t share = how->scratch_bytes, workers = ieee_target.workers;
  std::byte* scratch = share > 0 ? launch.write(how->scratch, share * workers) : nullptr;
  launch.submit([=, &compiled = *static_cast<Compiled*>(kernel), &overflow = device.overflow,
                 status = launch.status(),
                 symbols = std::vector(how->symbols, how->symbols + how->symbol_count),
                 tasks = how->tasks, first = device.options.seed % how->tasks] {
    poison(scratch, share * workers);
    for (int64_t turn = tasks; turn > 0; --turn)
      compiled.main(buffers.data(), symbols.data(), static_cast<int64_t>((first + turn) % tasks),
                    tasks, scratch + turn % workers * share, status);
    if (compiled.spoilt_type != nullptr)
      spoil(static_cast<std::byte*>(buffers.back()), graft_dtype(*compiled.spoilt_type));
    if (compiled.has_saturated != nullptr &&
        std::atomic_ref(*compiled.has_saturated).exchange(0) != 0)
      overflow.has_saturated = true;
  });
}

void save(graft_device& /*device*/, graft_kernel* kernel, const void** bytes, size_t* count) {
  *bytes = static_cast<Compiled*>(kernel)->bytes.data();
  *count = static_cast<Compiled*>(kernel)->bytes.size();
}

void load(graft_device& device, const void* bytes, size_t count, graft_kernel** kernel) {
  *kernel = new Compiled(device, {static_cast<const char*>(bytes), count});
}

constexpr graft_provider provider_for(const graft_target& target, const char* mode) {
  return {.size = sizeof(graft_provider),
          .name = "generated",
          .kind = GRAFT_GENERATED,
          .target = &target,
          .identity = "cc -O1",
          .supports = slot<supports>,
          .prepare = slot<prepare>,
          .launch = slot<launch>,
          .release = release_kernel,
          .save = slot<save>,
          .load = slot<load>,
          .needs = mode,
          .offers = mode};
}

}  // namespace

const graft_provider& generated_provider(const Overflow& overflow) {
  static constexpr graft_provider ieee = provider_for(ieee_target, "overflow=ieee");
  static constexpr graft_provider saturating = provider_for(saturating_target, "overflow=saturate");
  return overflow.saturates ? saturating : ieee;
}

}  // namespace graft::simnpu
