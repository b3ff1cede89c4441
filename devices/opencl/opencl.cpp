// The OpenCL device: opening it, its memory, and its queues and events.
#include "device.h"

namespace graft::opencl {

const graft_host* host;

graft_status checked(cl_int error, const char* what) {
  if (error == CL_SUCCESS) return GRAFT_OK;
  return host->fail(error == CL_MEM_OBJECT_ALLOCATION_FAILURE ? GRAFT_OUT_OF_MEMORY : GRAFT_FAILED,
                    "%s gave %s", what, error_name(error).c_str());
}

namespace {

enum Option { shape, build_options };
constexpr graft_option options[] = {
    {"shape", "auto", "auto gpu cpu",
     "what kernels are shaped for: many items in lockstep, or one for each core"},
    {"build_options", "", nullptr, "more options for the platform's compiler"}};

graft_status count(int32_t* devices) {
  *devices = static_cast<int32_t>(all_devices().usable.size());
  return *devices > 0 ? GRAFT_OK : host->fail(GRAFT_FAILED, "%s", all_devices().problem.c_str());
}

graft_status open(const graft_settings* settings, graft_device** opened) {
  auto device = std::make_unique<graft_device>();
  device->index = settings->index;
  device->id = all_devices().usable[settings->index];
  cl_int error = CL_SUCCESS;
  device->context.reset(create_context(device->id, error));
  if (error != CL_SUCCESS) return checked(error, "clCreateContext");
  device->own_queue.reset(clCreateCommandQueue(device->context.get(), device->id, 0, &error));
  if (error != CL_SUCCESS) return checked(error, "clCreateCommandQueue");

  const std::string wanted = settings->options[shape];
  const bool is_cpu = is_of_type(device->id, CL_DEVICE_TYPE_CPU);
  device->build_options = settings->options[build_options];
  describe_kernels(*device, wanted == "auto" ? !is_cpu : wanted == "gpu");
  *opened = device.release();
  return GRAFT_OK;
}

graft_status allocate(graft_device* device, uint64_t bytes, graft_memory** memory) {
  if (const uint64_t most = device->description.largest_allocation; bytes > most)
    return host->fail(GRAFT_OUT_OF_MEMORY, "the device gives at most %llu bytes at once",
                      static_cast<unsigned long long>(most));
  cl_int error = CL_SUCCESS;
  cl_mem buffer = clCreateBuffer(device->context.get(), CL_MEM_READ_WRITE, bytes, nullptr, &error);
  if (error != CL_SUCCESS) return checked(error, "clCreateBuffer");
  *memory = new graft_memory{decltype(graft_memory::buffer)(buffer), bytes};
  device->bytes_in_use += bytes;
  return GRAFT_OK;
}

void release(graft_device* device, graft_memory* memory) {
  device->bytes_in_use -= memory->bytes;
  delete memory;
}

/// Enqueues a read or a write, which blocks if there is no stream.
graft_status copy(auto enqueue, graft_device* device, graft_stream* stream, graft_buffer place,
                  auto* on_host, uint64_t bytes) {
  cl_command_queue queue = stream != nullptr ? stream->queue.get() : device->own_queue.get();
  cl_int error = enqueue(queue, place.memory->buffer.get(), stream == nullptr, place.offset, bytes,
                         on_host, 0, nullptr, nullptr);
  // A blocking write only promises that the host's memory has been read.
  if (error == CL_SUCCESS && stream == nullptr) error = clFinish(queue);
  return checked(error, "a copy");
}

graft_status create_stream(graft_device* device, graft_stream** stream) {
  cl_int error = CL_SUCCESS;
  cl_command_queue queue = clCreateCommandQueue(device->context.get(), device->id, 0, &error);
  if (error == CL_SUCCESS) *stream = new graft_stream{decltype(graft_stream::queue)(queue)};
  return checked(error, "clCreateCommandQueue");
}

cl_event handle(graft_event* event) { return reinterpret_cast<cl_event>(event); }

graft_status record(graft_device* /*device*/, graft_stream* stream, graft_event** event) {
  cl_event marker = nullptr;
  const cl_int error = clEnqueueMarkerWithWaitList(stream->queue.get(), 0, nullptr, &marker);
  if (error != CL_SUCCESS) return checked(error, "clEnqueueMarkerWithWaitList");
  *event = reinterpret_cast<graft_event*>(marker);
  // Another queue may only wait for what has been flushed.
  return checked(clFlush(stream->queue.get()), "clFlush");
}

graft_status wait(graft_device* /*device*/, graft_stream* stream, graft_event* event) {
  cl_event marker = handle(event);
  if (stream == nullptr) return checked(clWaitForEvents(1, &marker), "the work on a queue");
  return checked(clEnqueueBarrierWithWaitList(stream->queue.get(), 1, &marker, nullptr),
                 "clEnqueueBarrierWithWaitList");
}

int32_t has_passed(graft_device* /*device*/, graft_event* event) {
  cl_int state = CL_COMPLETE;  // Failures are negative.
  clGetEventInfo(handle(event), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr);
  return state <= CL_COMPLETE ? 1 : 0;
}

constexpr graft_plugin plugin = {
    .size = sizeof(graft_plugin),
    .abi_major = GRAFT_ABI_MAJOR,
    .name = "opencl",
    .count = count,
    .open = open,
    .close = [](graft_device* device) { delete device; },
    .describe = [](graft_device* device) -> const graft_description* {
      return &device->description;
    },
    .allocate = allocate,
    .free = release,
    .upload =
        [](graft_device* device, graft_stream* stream, graft_buffer to, const void* from,
           uint64_t bytes) { return copy(clEnqueueWriteBuffer, device, stream, to, from, bytes); },
    .download =
        [](graft_device* device, graft_stream* stream, void* to, graft_buffer from,
           uint64_t bytes) { return copy(clEnqueueReadBuffer, device, stream, from, to, bytes); },
    .option_count = std::size(options),
    .options = options,
    .create_stream = create_stream,
    .destroy_stream = [](graft_device*, graft_stream* stream) { delete stream; },
    .record = record,
    .wait = wait,
    .has_passed = has_passed,
    .release_event = [](graft_device*, graft_event* event) { clReleaseEvent(handle(event)); },
    .bytes_in_use = [](graft_device* device) { return device->bytes_in_use.load(); }};

}  // namespace
}  // namespace graft::opencl

const graft_plugin* graft_plugin_init(const graft_host* host) {
  graft::opencl::host = host;
  return &graft::opencl::plugin;
}
