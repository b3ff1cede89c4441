// The CUDA device: opening it, its memory, and its streams and events.
#include <bit>
#include <memory>
#include <string_view>

#include "device.h"

namespace graft::cuda {

const graft_host* host;

graft_status checked(int error, const char* what) {
  if (error == 0) return GRAFT_OK;
  const char* name = nullptr;
  driver().cuGetErrorName(error, &name);
  return host->fail(error == CUDA_ERROR_OUT_OF_MEMORY ? GRAFT_OUT_OF_MEMORY : GRAFT_FAILED,
                    "%s gave %s (%d)", what, name != nullptr ? name : "an error", error);
}

namespace {

enum Option { graphs, collectives, compiler_option };
constexpr graft_option options[] = {
    {"graphs", "on", "on off", "replay launches that repeat as CUDA graphs"},
    {"collectives", "nccl", "nccl host", "what carries them; ranks that share a GPU need host"},
    {"compiler_option", "", nullptr, "one more option for NVRTC, such as -lineinfo"}};

graft_status count(int32_t* devices) {
  if (!driver().problem.empty()) return host->fail(GRAFT_FAILED, "%s", driver().problem.c_str());
  const int error = driver().cuInit(0);
  return error != 0 ? checked(error, "cuInit")
                    : checked(driver().cuDeviceGetCount(devices), "cuDeviceGetCount");
}

/// Other libraries take their current device from the thread's context.
void unbind() { driver().cuCtxPopCurrent_v2(nullptr); }

void close(graft_device* device) {
  if (device->cublas != nullptr) cublas().cublasLtDestroy(device->cublas);
  if (device->own_stream != nullptr) driver().cuStreamDestroy_v2(device->own_stream);
  if (device->context != nullptr) driver().cuDevicePrimaryCtxRelease_v2(device->ordinal);
  delete device;
}

void inspect(graft_device& device) {
  const auto attribute = [&](int name) {
    int value = 0;
    driver().cuDeviceGetAttribute(&value, name, device.ordinal);
    return value;
  };
  const int architecture = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                           attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (cublas().problem.empty() && cublas().cublasLtCreate(&device.cublas) != 0) device.cublas = {};
  char name[256] = "";
  driver().cuDeviceGetName(name, sizeof name, device.ordinal);
  describe(device, name, architecture, attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
}

graft_status open_target(const graft_settings* settings, const char* chip, graft_device** opened) {
  int architecture = 0;
  if (!nvrtc().problem.empty()) return host->fail(GRAFT_FAILED, "%s", nvrtc().problem.c_str());
  std::sscanf(chip, "sm_%3d", &architecture);  // NOLINT(cert-err33-c,cert-err34-c)
  if (architecture <= 0 || chip != "sm_" + std::to_string(architecture))
    return host->fail(GRAFT_REFUSED, "a target is named like sm_80");
  describe(*(*opened = new graft_device(*settings)), "absent", architecture, 108);  // An A100's.
  return GRAFT_OK;
}

graft_status open(const graft_settings* settings, graft_device** opened) {
  if (!nvrtc().problem.empty()) return host->fail(GRAFT_FAILED, "%s", nvrtc().problem.c_str());
  auto device = std::make_unique<graft_device>(*settings);
  // PyTorch uses the primary context too, so the two can read each other's memory.
  int error = driver().cuDeviceGet(&device->ordinal, settings->index);
  if (error == 0) error = driver().cuDevicePrimaryCtxRetain(&device->context, device->ordinal);
  if (error != 0) return checked(error, "cuDevicePrimaryCtxRetain");
  driver().cuCtxPushCurrent_v2(device->context);
  error = driver().cuStreamCreate(&device->own_stream, CU_STREAM_NON_BLOCKING);
  if (error == 0) {
    inspect(*device);
    *opened = device.release();
  } else {
    close(device.release());
  }
  unbind();
  return checked(error, "cuStreamCreate");
}

graft_status allocate(graft_device* device, uint64_t bytes, graft_memory** memory) {
  Address start = 0;
  if (const int error = driver().cuMemAlloc_v2(&start, bytes)) return checked(error, "cuMemAlloc");
  *memory = std::bit_cast<graft_memory*>(start);
  const std::lock_guard lock(device->mutex);
  device->allocations[start] = bytes;
  return GRAFT_OK;
}

void release(graft_device* device, graft_memory* memory) {
  const Address start = address({memory, 0});
  std::unique_lock lock(device->mutex);
  device->allocations.erase(start);
  lock.unlock();  // Freeing may wait for every stream.
  driver().cuMemFree_v2(start);
}

uint64_t bytes_in_use(graft_device* device) {
  const std::lock_guard lock(device->mutex);
  uint64_t total = 0;
  for (const auto& [start, bytes] : device->allocations) total += bytes;
  return total;
}

/// The plain cuMemcpy would wait for other libraries' streams, and may return early.
graft_status copy(graft_device* device, graft_stream* stream, auto enqueue, auto... what) {
  if (stream != nullptr) {
    const graft_status status = stream->flush();
    return status != GRAFT_OK ? status : checked(enqueue(what..., stream->handle), "a copy");
  }
  const int error = enqueue(what..., device->own_stream);
  return checked(error != 0 ? error : driver().cuStreamSynchronize(device->own_stream), "a copy");
}

graft_status upload(graft_device* device, graft_stream* stream, graft_buffer to, const void* from,
                    uint64_t bytes) {
  return copy(device, stream, driver().cuMemcpyHtoDAsync_v2, address(to), from, bytes);
}

graft_status download(graft_device* device, graft_stream* stream, void* to, graft_buffer from,
                      uint64_t bytes) {
  return copy(device, stream, driver().cuMemcpyDtoHAsync_v2, to, address(from), bytes);
}

graft_status create_stream(graft_device* device, graft_stream** created) {
  auto stream = std::make_unique<graft_stream>();
  stream->replays = device->replays;
  if (const int error = driver().cuStreamCreate(&stream->handle, CU_STREAM_NON_BLOCKING))
    return checked(error, "cuStreamCreate");
  const std::lock_guard lock(device->mutex);
  device->streams.insert(*created = stream.release());
  return GRAFT_OK;
}

void destroy_stream(graft_device* device, graft_stream* stream) {
  const std::lock_guard lock(device->mutex);
  device->streams.erase(stream);
  stream->forget();
  driver().cuStreamDestroy_v2(stream->handle);
  delete stream;
}

graft_status record(graft_device* /*device*/, graft_stream* stream, graft_event** recorded) {
  if (const graft_status status = stream->flush(); status != GRAFT_OK) return status;
  Handle event = nullptr;
  int error = driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  if (error == 0) error = driver().cuEventRecord(event, stream->handle);
  if (error != 0 && event != nullptr) driver().cuEventDestroy_v2(event);
  if (error == 0) *recorded = static_cast<graft_event*>(event);
  return checked(error, "recording an event");
}

graft_status wait(graft_device* /*device*/, graft_stream* stream, graft_event* event) {
  if (stream == nullptr) return checked(driver().cuEventSynchronize(event), "the work on a stream");
  if (const graft_status status = stream->flush(); status != GRAFT_OK) return status;
  return checked(driver().cuStreamWaitEvent(stream->handle, event, 0), "cuStreamWaitEvent");
}

graft_memory* import_memory(graft_device* device, void* data) {
  int ordinal = -1;
  const auto start = reinterpret_cast<uintptr_t>(data);
  driver().cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, start);
  // Unless it is told of another, DLPack's producer orders its work before the default stream.
  const bool is_usable = ordinal == device->ordinal && start % GRAFT_ALIGNMENT == 0 &&
                         driver().cuStreamSynchronize(nullptr) == 0;
  return is_usable ? static_cast<graft_memory*>(data) : nullptr;
}

graft_plugin make_plugin() {
  graft_plugin plugin = {
      .size = sizeof(graft_plugin),
      .abi_major = GRAFT_ABI_MAJOR,
      .name = "cuda",
      .count = count,
      .open = open,
      .close = close,
      .describe = [](graft_device* device) -> const graft_description* {
        return &device->description;
      },
      .allocate = allocate,
      .free = release,
      .upload = upload,
      .download = download,
      .option_count = std::size(options),
      .options = options,
      .create_stream = create_stream,
      .destroy_stream = destroy_stream,
      .record = record,
      .wait = wait,
      .has_passed = [](graft_device*, graft_event* event) -> int32_t {
        return driver().cuEventQuery(event) != CUDA_ERROR_NOT_READY;
      },
      .release_event = [](graft_device*, graft_event* event) { driver().cuEventDestroy_v2(event); },
      .allocate_pinned =
          [](graft_device*, uint64_t bytes, void** memory) {
            return checked(driver().cuMemHostAlloc(memory, bytes, 0), "cuMemHostAlloc");
          },
      .free_pinned = [](graft_device*, void* memory) { driver().cuMemFreeHost(memory); },
      .bind = [](graft_device* device) { driver().cuCtxPushCurrent_v2(device->context); },
      .bytes_in_use = bytes_in_use,
      .export_memory = [](graft_device*, graft_memory* memory) -> void* { return memory; },
      .import_memory = import_memory,
      .unbind = unbind,
      .open_target = open_target};
  add_collectives(plugin);
  return plugin;
}

}  // namespace
}  // namespace graft::cuda

graft_device::graft_device(const graft_settings& settings)
    : replays(settings.options[graft::cuda::graphs] == std::string_view("on")),
      uses_nccl(settings.options[graft::cuda::collectives] == std::string_view("nccl")) {
  if (const char* option = settings.options[graft::cuda::compiler_option]; *option != 0)
    compiler_options.emplace_back(option);
  if (settings.wants_symbols != 0) compiler_options.emplace_back("-lineinfo");
}

const graft_plugin* graft_plugin_init(const graft_host* host) {
  static const graft_plugin plugin = graft::cuda::make_plugin();
  graft::cuda::host = host;
  return &plugin;
}
