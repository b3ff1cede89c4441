// The `generated` provider: the prelude, the platform's compiler, and launches.
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <mutex>

#include "device.h"

struct graft_kernel {
  std::shared_ptr<const graft::opencl::Program> program;
  graft::opencl::Owned<cl_kernel, clReleaseKernel> main;
  std::mutex arguments;  ///< They belong to the kernel, from being set until it is enqueued.
};

namespace graft::opencl {
namespace {

constexpr const char* language = R"(
#define GK_KERNEL(items) __kernel __attribute__((reqd_work_group_size(items, 1, 1)))
#define GK_INLINE static inline __attribute__((always_inline))
#define GK_GLOBAL __global
#define GK_LOCAL __local
#define GK_SHARED __local
#define GK_RESTRICT restrict
#define gk_item() ((int)get_local_id(0))
#define gk_group() ((i64)get_group_id(0))
#define gk_groups() ((i64)get_num_groups(0))
#define gk_barrier() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define gk_claim(status, site) (atomic_cmpxchg((volatile __global int*)(status), 0, (int)(site)) == 0)
#define gk_bits(T, x) gk_as_##T(x)
#define gk_as_i8 as_char
#define gk_as_i16 as_short
#define gk_as_i32 as_int
#define gk_as_i64 as_long
#define gk_as_u8 as_uchar
#define gk_as_u16 as_ushort
#define gk_as_u32 as_uint
#define gk_as_u64 as_ulong
#define gk_as_f32 as_float
#define gk_as_f64 as_double
)";

constexpr const char* doubles = R"(
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define GK_HAS_F64
)";

constexpr const char* halves = R"(
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define gk_from_f16(x) ((float)as_half(x))
#define gk_to_f16(x) as_ushort(convert_half_rte(x))
)";

/// PoCL 3.1 never gives back a few kilobytes of each load, so a server that opens its model again
/// and again would grow. The latest programs are therefore kept, and not loaded twice.
std::shared_ptr<const Program> program_of(graft_device& device, std::string_view binary,
                                          cl_int& error) {
  constexpr size_t most_kept = 64;
  {
    const std::lock_guard lock(device.programs_mutex);
    for (const auto& known : device.programs)
      if (known->binary == binary) return known;
  }
  const auto program = std::make_shared<Program>(Program{std::string(binary)});
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t count = binary.size();
  program->handle.reset(clCreateProgramWithBinary(device.context.get(), 1, &device.id, &count,
                                                  &bytes, nullptr, &error));
  if (error == CL_SUCCESS)
    error = clBuildProgram(program->handle.get(), 1, &device.id, device.build_options.c_str(),
                           nullptr, nullptr);
  if (error != CL_SUCCESS) return nullptr;
  const std::lock_guard lock(device.programs_mutex);
  device.programs.push_back(program);
  if (device.programs.size() > most_kept) device.programs.pop_front();
  return program;
}

graft_status load(graft_device* device, const void* bytes, size_t count, graft_kernel** loaded) {
  auto kernel = std::make_unique<graft_kernel>();
  cl_int error = CL_SUCCESS;
  kernel->program = program_of(*device, {static_cast<const char*>(bytes), count}, error);
  if (error == CL_SUCCESS)
    kernel->main.reset(clCreateKernel(kernel->program->handle.get(), "graft_main", &error));
  if (error != CL_SUCCESS) return checked(error, "loading a binary");

  size_t needed[3] = {}, most = 0;
  clGetKernelWorkGroupInfo(kernel->main.get(), device->id, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                           sizeof needed, needed, nullptr);
  clGetKernelWorkGroupInfo(kernel->main.get(), device->id, CL_KERNEL_WORK_GROUP_SIZE, sizeof most,
                           &most, nullptr);
  if (needed[0] > most)
    return host->fail(GRAFT_FAILED, "it needs groups of %zu items, and gets %zu", needed[0], most);
  *loaded = kernel.release();
  return GRAFT_OK;
}

graft_status save(graft_device* /*device*/, graft_kernel* kernel, const void** bytes,
                  size_t* count) {
  *bytes = kernel->program->binary.data();
  *count = kernel->program->binary.size();
  return GRAFT_OK;
}

graft_status prepare_here(graft_device* device, const graft_region* region, graft_kernel** kernel) {
  std::string binary, log;
  const cl_int error = compile(device->context.get(), device->id, region->source,
                               device->build_options.c_str(), binary, log);
  if (error == CL_SUCCESS) return load(device, binary.data(), binary.size(), kernel);
  return host->fail(GRAFT_FAILED, "%.2000s\nbuilding gave %s", log.c_str(),
                    error_name(error).c_str());
}

graft_status prepare(graft_device* device, const graft_region* region, graft_kernel** kernel) {
  // Each process would need a context. A GPU makes those slowly, and soon has no more.
  if (is_of_type(device->id, CL_DEVICE_TYPE_GPU)) return prepare_here(device, region, kernel);

  Dl_info plugin{};
  dladdr(&host, &plugin);
  const std::string compiler =
      std::filesystem::path(plugin.dli_fname).replace_filename("opencl_compiler");
  const std::string index = std::to_string(device->index);
  const char* command[] = {compiler.c_str(), index.c_str(),  device->build_options.c_str(),
                           "{source}.cl",    "{output}.bin", nullptr};
  void* binary = nullptr;
  size_t count = 0;
  graft_status status =
      host->run_compiler(command, region->source, std::strlen(region->source), &binary, &count);
  if (status == GRAFT_OK) status = load(device, binary, count, kernel);
  std::free(binary);
  return status;
}

graft_status launch(graft_device* /*device*/, graft_kernel* kernel, const graft_launch* launch) {
  const std::lock_guard lock(kernel->arguments);
  cl_uint position = 0;
  cl_int error = CL_SUCCESS;
  const auto pass = [&](size_t size, const void* argument) {
    if (error == CL_SUCCESS) error = clSetKernelArg(kernel->main.get(), position++, size, argument);
  };
  const auto pass_buffer = [&](const graft_buffer& buffer) {
    cl_mem memory = buffer.memory != nullptr ? buffer.memory->buffer.get() : nullptr;
    pass(sizeof(cl_mem), &memory);
    pass(sizeof buffer.offset, &buffer.offset);
  };
  std::for_each_n(launch->buffers, launch->buffer_count, pass_buffer);
  pass_buffer(launch->scratch);
  pass_buffer(launch->status);
  for (size_t i = 0; i < launch->symbol_count; ++i) pass(sizeof(int64_t), launch->symbols + i);
  if (error != CL_SUCCESS) return checked(error, "clSetKernelArg");

  const size_t group = launch->group_size, all = group * launch->tasks;
  return checked(clEnqueueNDRangeKernel(launch->stream->queue.get(), kernel->main.get(), 1, nullptr,
                                        &all, &group, 0, nullptr, nullptr),
                 "clEnqueueNDRangeKernel");
}

graft_target target_of(const graft_device& device, bool in_lockstep) {
  const auto number = [&](cl_device_info name) {
    return static_cast<int32_t>(property<cl_uint>(device.id, name));
  };
  const auto local = static_cast<int64_t>(property<cl_ulong>(device.id, CL_DEVICE_LOCAL_MEM_SIZE));
  const size_t items = property<size_t>(device.id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
  const int32_t native = in_lockstep ? 4 : number(CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
  int32_t lanes = local >= 64 << 10 ? 16 : 8;  // GK_FLOATS must be no wider than kernels use.
  while (lanes > 4 && lanes > native) lanes /= 2;
  // On a GPU, a group that takes more leaves no room for a second. A core has only its cache.
  const int64_t useful = in_lockstep ? 32 << 10 : 256 << 10;
  return {.size = sizeof(graft_target),
          .vector_bytes = 4 * lanes,
          .registers = in_lockstep ? 32 : 16,
          .workers = number(CL_DEVICE_MAX_COMPUTE_UNITS),
          .group_size = static_cast<int32_t>(std::min<size_t>(items, 1024)),
          .lockstep = in_lockstep ? 32 : 1,
          .local_bytes = std::min(local, useful)};
}

}  // namespace

void describe_kernels(graft_device& device, bool in_lockstep) {
  const std::string extensions = text_property(device.id, CL_DEVICE_EXTENSIONS);
  device.target = target_of(device, in_lockstep);
  device.prelude = language;
  device.prelude += "#define GK_FLOATS float" + std::to_string(device.target.vector_bytes / 4);
  if (extensions.find("cl_khr_fp64") != std::string::npos) device.prelude += doubles;
  if (extensions.find("cl_khr_fp16") != std::string::npos) device.prelude += halves;
  device.target.prelude = device.prelude.c_str();

  if ((property<cl_device_fp_config>(device.id, CL_DEVICE_SINGLE_FP_CONFIG) &
       CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0)
    device.build_options.insert(0, "-cl-fp32-correctly-rounded-divide-sqrt ");
  device.build_options.insert(0, "-cl-std=CL1.2 -w ");
  device.text = text_property(device.id, CL_DEVICE_NAME) + ", " +
                std::to_string(device.target.workers) + " compute units";
  device.identity = device.text + text_property(device.id, CL_DEVICE_VERSION) +
                    text_property(device.id, CL_DRIVER_VERSION) + device.build_options;

  device.provider = {.size = sizeof(graft_provider),
                     .name = "generated",
                     .kind = GRAFT_GENERATED,
                     .target = &device.target,
                     .identity = device.identity.c_str(),
                     .prepare = prepare,
                     .launch = launch,
                     .release = [](graft_device*, graft_kernel* kernel) { delete kernel; },
                     .save = save,
                     .load = load};
  device.description = {
      .size = sizeof(graft_description),
      .text = device.text.c_str(),
      .provider_count = 1,
      .providers = &device.providers,
      .largest_allocation = property<cl_ulong>(device.id, CL_DEVICE_MAX_MEM_ALLOC_SIZE)};
}

}  // namespace graft::opencl
