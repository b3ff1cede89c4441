// The `simnpu` device: a simulator of an NPU, which is as hostile as plugin.h allows.
#include <cstring>

#include "links.h"
#include "providers.h"
#include "tiles.h"

namespace graft::simnpu {

const graft_host* host = nullptr;

namespace {

constexpr int32_t device_count = 4;
constexpr int32_t dlpack_extension_device = 12;
/// Of the chip that it pretends to be.
constexpr graft_speeds speeds = {
    .flops = 1e13, .memory_bytes = 4e11, .transfer_bytes = 1.6e10, .transfer_seconds = 1e-5};

std::atomic<uint64_t> devices_opened = 0;
thread_local uint64_t bound_serial = 0;

void allocate(graft_device& device, uint64_t bytes, graft_memory** memory) {
  require(!device.is_absent, "memory is allocated on a device that is absent");
  *memory = device.memory.allocate(bytes, "device memory");
}

void allocate_pinned(graft_device& device, uint64_t bytes, void** memory) {
  *memory = device.memory.pin(bytes);
}

Turn turn_to_copy(graft_device& device, graft_stream* stream, uint64_t bytes) {
  require(bytes > 0, "0 bytes are copied");
  if (device.faults.strike("copy"))
    throw Failure{GRAFT_FAILED, "the copy engine rejects it (an injected fault)"};
  return device.streams.take_turn(stream);
}

// A copy reads its source only when its turn comes.
void upload(graft_device& device, graft_stream* stream, graft_buffer to, const void* from,
            uint64_t bytes) {
  const Turn turn = turn_to_copy(device, stream, bytes);
  device.memory.use(turn, Access::read, from, bytes);
  std::byte* target = device.memory.use(turn, Access::write, to, bytes);
  device.streams.submit(turn, [=] { std::memcpy(target, from, bytes); });
}

void download(graft_device& device, graft_stream* stream, void* to, graft_buffer from,
              uint64_t bytes) {
  const Turn turn = turn_to_copy(device, stream, bytes);
  device.memory.use(turn, Access::write, to, bytes);
  const std::byte* source = device.memory.use(turn, Access::read, from, bytes);
  device.streams.submit(turn, [=] { std::memcpy(to, source, bytes); });
}

void create_stream(graft_device& device, graft_stream** stream) {
  if (device.faults.strike("stream"))
    throw Failure{GRAFT_FAILED, "no queue is left (an injected fault)"};
  *stream = device.streams.create();
}

void record(graft_device& device, graft_stream* stream, graft_event** event) {
  *event = device.streams.record(stream);
}

void wait(graft_device& device, graft_stream* stream, graft_event* event) {
  stream != nullptr ? device.streams.hold_back(stream, event) : device.streams.wait(event);
}

graft_memory* import_memory(graft_device* device, void* data) {
  auto* handle = static_cast<graft_memory*>(data);
  return device->enter().memory.has(handle) ? handle : nullptr;
}

void set_overflow_mode(graft_device& device, graft_overflow_mode mode) {
  device.overflow.saturates = mode == GRAFT_OVERFLOW_SATURATE;
  if (device.options.generated) device.providers[0] = &generated_provider(device.overflow);
}

void take_overflow(graft_device& device, graft_overflow_mode* mode, int32_t* has_saturated) {
  *mode = device.overflow.saturates ? GRAFT_OVERFLOW_SATURATE : GRAFT_OVERFLOW_IEEE;
  *has_saturated = device.overflow.has_saturated.exchange(false) ? 1 : 0;
}

void join_group(graft_device& device, const graft_membership* membership, graft_group** group) {
  *group = new graft_group(device, *membership);
}

void collective(graft_device& /*device*/, graft_group* group, graft_stream* stream,
                const graft_collective* work) {
  group->start(stream, *work);
}

graft_status open_target(const graft_settings* settings, const char* chip, graft_device** device) {
  if (*chip != 0) return host->fail(GRAFT_REFUSED, "it simulates only one chip, which has no name");
  return guarded([&] { (*device = new graft_device(*settings))->is_absent = true; });
}

const graft_plugin plugin = {
    .size = sizeof plugin,
    .abi_major = GRAFT_ABI_MAJOR,
    .name = "simnpu",
    .count = [](int32_t* devices) { return *devices = device_count, GRAFT_OK; },
    .open = [](const graft_settings* settings,
               graft_device** d) { return guarded([&] { *d = new graft_device(*settings); }); },
    .close = [](graft_device* d) { delete &d->enter(); },
    .describe = [](graft_device* d) -> const graft_description* { return &d->enter().description; },
    .allocate = slot<allocate>,
    .free = [](graft_device* d, graft_memory* memory) { d->enter().memory.free(memory); },
    .upload = slot<upload>,
    .download = slot<download>,
    .option_count = option_table().size(),
    .options = option_table().data(),
    .create_stream = slot<create_stream>,
    .destroy_stream = [](graft_device* d, graft_stream* s) { d->enter().streams.destroy(s); },
    .record = slot<record>,
    .wait = slot<wait>,
    .has_passed = [](graft_device* d, graft_event* e) -> int32_t {
      return d->enter().streams.has_passed(e);
    },
    .release_event = [](graft_device* d, graft_event* e) { d->enter().streams.release(e); },
    .cancel = [](graft_device* d) { d->enter().streams.cancel(); },
    .allocate_pinned = slot<allocate_pinned>,
    .free_pinned = [](graft_device* d, void* memory) { d->enter().memory.unpin(memory); },
    .bind = [](graft_device* d) { bound_serial = d->serial; },
    .bytes_in_use = [](graft_device* d) { return d->enter().memory.bytes_in_use(); },
    .export_memory = [](graft_device* d, graft_memory* m) -> void* { return d->enter(), m; },
    .import_memory = import_memory,
    .set_overflow_mode = slot<set_overflow_mode>,
    .take_overflow = slot<take_overflow>,
    .name_group = slot<name_group>,
    .join_group = slot<join_group>,
    .leave_group = [](graft_device* d, graft_group* group) { d->enter(), delete group; },
    .collective = slot<collective>,
    .takes_collective = slot<takes_collective>,
    .open_target = open_target,
};

}  // namespace
}  // namespace graft::simnpu

using namespace graft::simnpu;

graft_device::graft_device(const graft_settings& settings)
    : serial(++devices_opened),
      options(settings),
      overflow{options.saturates},
      faults(settings),
      streams(options),
      memory(options.memory, streams, faults) {
  require(settings.index >= 0 && settings.index < device_count, "there is no such device to open");
  if (options.generated) providers.push_back(&generated_provider(overflow));
  if (options.library) providers.push_back(&library_provider);
  if (options.graph) providers.push_back(&graph_provider);
  description = {.size = sizeof description,
                 .text = "a simulated NPU, for testing: slow, asynchronous and unforgiving",
                 .provider_count = providers.size(),
                 .providers = providers.data(),
                 .speeds = options.has_speeds ? speeds : graft_speeds{},
                 .dlpack_type = dlpack_extension_device,
                 .layout_count = declared_layouts().size(),
                 .layouts = declared_layouts().data()};
}

graft_device& graft_device::enter() {
  require(bound_serial == serial || is_absent, "a thread calls a device that it has not bound");
  return *this;
}

const graft_plugin* graft_plugin_init(const graft_host* engine) {
  // Other threads may be using it by the time of a second call.
  [[maybe_unused]] static const graft_host* const first = host = engine;
  return &plugin;
}
