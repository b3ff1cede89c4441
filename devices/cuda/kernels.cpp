// The `generated` provider: the prelude, NVRTC, and launches.
#include <algorithm>
#include <memory>

#include "device.h"

struct graft_kernel {
  std::string image;
  graft::cuda::Handle module = nullptr, main = nullptr;
};

namespace graft::cuda {
namespace {

// Unless it is told that one group on a unit will do, ptxas spills registers to fit in more.
constexpr const char* language = R"(
#define GK_KERNEL(items) extern "C" __global__ __launch_bounds__(items, 1)
#define GK_INLINE static __device__ __forceinline__
#define GK_GLOBAL
#define GK_LOCAL
#define GK_SHARED __shared__
#define GK_RESTRICT __restrict__
#define GK_HAS_F64
#define gk_item() ((int)threadIdx.x)
#define gk_group() ((i64)blockIdx.x)
#define gk_groups() ((i64)gridDim.x)
#define gk_barrier() __syncthreads()
#define gk_claim(status, site) (atomicCAS((int*)(status), 0, (int)(site)) == 0)
#define gk_bits(T, x) gk_as<T>(x)
template <class To, class From>
GK_INLINE To gk_as(From x) {
  union { From from; To to; } both = {x};
  return both.to;
}
#ifdef __CUDA_ARCH__
#define gk_from_f16(x) gk_cuda_from_f16(x)
#define gk_to_f16(x) gk_cuda_to_f16(x)
GK_INLINE float gk_cuda_from_f16(unsigned short x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
GK_INLINE unsigned short gk_cuda_to_f16(float x) { unsigned short y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
#endif
)";

std::string text_from(Handle program, int (*size_of)(Handle, size_t*), int (*get)(Handle, char*)) {
  size_t size = 0;
  size_of(program, &size);
  std::string text(size, '\0');
  if (size > 0) get(program, text.data());
  return text;
}

graft_status load(graft_device* device, const void* bytes, size_t count, graft_kernel** loaded) {
  auto kernel = std::make_unique<graft_kernel>();
  kernel->image.assign(static_cast<const char*>(bytes), count);
  if (device->context == nullptr) return *loaded = kernel.release(), GRAFT_OK;
  if (const int error = driver().cuModuleLoadData(&kernel->module, kernel->image.data()))
    return checked(error, "cuModuleLoadData");
  const int error = driver().cuModuleGetFunction(&kernel->main, kernel->module, "graft_main");
  if (error != 0) driver().cuModuleUnload(kernel->module);
  if (error == 0) *loaded = kernel.release();
  return checked(error, "cuModuleGetFunction");
}

graft_status prepare(graft_device* device, const graft_region* region, graft_kernel** kernel) {
  const Nvrtc& calls = nvrtc();
  Handle program = nullptr;
  if (calls.nvrtcCreateProgram(&program, region->source, "kernel.cu", 0, nullptr, nullptr) != 0)
    return host->fail(GRAFT_FAILED, "nvrtcCreateProgram failed");
  std::vector<const char*> options;
  for (const std::string& option : device->compiler_options) options.push_back(option.c_str());
  const int error =
      calls.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  const std::string made =
      error != 0 ? text_from(program, calls.nvrtcGetProgramLogSize, calls.nvrtcGetProgramLog)
      : device->compiles_to_ptx ? text_from(program, calls.nvrtcGetPTXSize, calls.nvrtcGetPTX)
                                : text_from(program, calls.nvrtcGetCUBINSize, calls.nvrtcGetCUBIN);
  calls.nvrtcDestroyProgram(&program);
  if (error != 0) return host->fail(GRAFT_FAILED, "NVRTC failed:\n%.2000s", made.c_str());
  return load(device, made.data(), made.size(), kernel);
}

graft_status launch(graft_device* /*device*/, graft_kernel* kernel, const graft_launch* launch) {
  if (launch->tasks > INT32_MAX) return host->fail(GRAFT_FAILED, "a grid has under 2^31 blocks");
  // What to launch, and then the arguments, each of 64 bits.
  enum { function, blocks, threads, arguments };
  std::vector<uint64_t> words = {reinterpret_cast<uintptr_t>(kernel->main),
                                 static_cast<uint64_t>(launch->tasks),
                                 static_cast<uint64_t>(launch->group_size)};
  const auto pass = [&](const graft_buffer& buffer) {
    words.insert(words.end(), {address(buffer), 0});
  };
  std::for_each_n(launch->buffers, launch->buffer_count, pass);
  pass(launch->scratch);
  pass(launch->status);
  words.insert(words.end(), launch->symbols, launch->symbols + launch->symbol_count);

  return launch->stream->launch(words, [words, main = kernel->main](Handle stream) mutable {
    std::vector<void*> places;
    for (size_t i = arguments; i < words.size(); ++i) places.push_back(&words[i]);
    return checked(driver().cuLaunchKernel(main, words[blocks], 1, 1, words[threads], 1, 1, 0,
                                           stream, places.data(), nullptr),
                   "cuLaunchKernel");
  });
}

void release(graft_device* device, graft_kernel* kernel) {
  std::unique_lock lock(device->mutex);
  for (graft_stream* stream : device->streams) stream->forget();
  lock.unlock();
  if (kernel->module != nullptr) driver().cuModuleUnload(kernel->module);
  delete kernel;
}

graft_status save(graft_device* /*device*/, graft_kernel* kernel, const void** bytes,
                  size_t* count) {
  *bytes = kernel->image.data();
  *count = kernel->image.size();
  return GRAFT_OK;
}

/// The newest that NVRTC knows and the GPU can run.
int architecture_for(int own) {
  int count = 0, best = 0;
  nvrtc().nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  nvrtc().nvrtcGetSupportedArchs(known.data());
  for (const int each : known) best = each <= own ? std::max(best, each) : best;
  return best > 0 ? best : own;
}

}  // namespace

void describe(graft_device& device, const std::string& name, int architecture, int units) {
  // The driver finishes the job for a GPU that is newer than NVRTC.
  const int compiled = architecture_for(architecture);
  device.compiles_to_ptx = compiled != architecture;
  device.compiler_options.insert(
      device.compiler_options.begin(),
      {(device.compiles_to_ptx ? "-arch=compute_" : "-arch=sm_") + std::to_string(compiled), "-w"});
  int major = 0, minor = 0;
  nvrtc().nvrtcVersion(&major, &minor);
  device.identity = std::to_string(major) + "." + std::to_string(minor);
  for (const std::string& option : device.compiler_options) device.identity += " " + option;

  device.target = {.size = sizeof(graft_target),
                   .vector_bytes = 16,
                   .registers = 32,
                   .workers = units,
                   .prelude = language,
                   .group_size = 1024,
                   .lockstep = 32,
                   .local_bytes = 48 << 10};  // The most that a kernel may declare.
  device.generated = {.size = sizeof(graft_provider),
                      .name = "generated",
                      .kind = GRAFT_GENERATED,
                      .target = &device.target,
                      .identity = device.identity.c_str(),
                      .prepare = prepare,
                      .launch = launch,
                      .release = release,
                      .save = save,
                      .load = load};
  device.chip = "sm_" + std::to_string(architecture);
  device.generated.needs = device.generated.offers = device.chip.c_str();
  device.providers = {&device.generated, &cublas_provider};
  device.text = name + ", " + device.chip;
  device.description = {sizeof(graft_description), device.text.c_str(),
                        device.cublas != nullptr ? 2U : 1U, device.providers.data()};
  device.description.dlpack_type = 2;  // kDLCUDA.
}

}  // namespace graft::cuda
