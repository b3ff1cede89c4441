// The device: its memory, its copies, and the table that the engine loads. As it stands, the "chip"
// is the host's processor. Each comment that starts with VENDOR marks a place for your own calls.
#include "device.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

const graft_host* host;

// The engine never looks inside these two.
struct graft_device {
  uint64_t capacity;
  _Atomic uint64_t used;  // Calls come from many threads at once.
};

struct graft_memory {
  char* start;
  uint64_t bytes;
};

// ---- Opening and closing ----

// Users say `--set first.memory_mib=512`, and `graft options` lists it.
enum { MEMORY_OPTION, OPTION_COUNT };
static const graft_option options[OPTION_COUNT] = {
    {"memory_mib", "65536", NULL, "How much memory the device may use, in MiB."},
};

static graft_status count_devices(int32_t* devices) {
  *devices = 1;  // VENDOR: ask your driver.
  return GRAFT_OK;
}

static graft_status open_device(const graft_settings* settings, graft_device** device) {
  const char* text = settings->options[MEMORY_OPTION];
  char* end = NULL;
  const long long mib = strtoll(text, &end, 10);
  if (*end != '\0' || mib < 1 || mib > INT32_MAX)
    return host->fail(GRAFT_REFUSED, "memory_mib must be from 1 to %d, not '%s'", INT32_MAX, text);

  // VENDOR: open chip number `settings->index`.
  *device = calloc(1, sizeof **device);
  if (*device == NULL) return host->fail(GRAFT_FAILED, "out of host memory");
  (*device)->capacity = (uint64_t)mib << 20;
  return GRAFT_OK;
}

static void close_device(graft_device* device) { free(device); }

static const graft_description* describe(graft_device* device) {
  static const graft_provider* const providers[] = {&provider};
  // With no `speeds`, the device gets all the work that it takes, however little that is.
  static const graft_description description = {
      .size = sizeof description,
      .text = "a new device, simulated on the host",
      .provider_count = sizeof providers / sizeof *providers,
      .providers = providers,
  };
  return &description;
}

// ---- Memory. The engine asks for a few large blocks, and keeps them for reuse ----

static graft_status allocate(graft_device* device, uint64_t bytes, graft_memory** memory) {
  void* start = NULL;
  const uint64_t used = atomic_fetch_add(&device->used, bytes);
  const int fits = bytes <= device->capacity && used <= device->capacity - bytes;
  *memory = fits ? malloc(sizeof **memory) : NULL;
  // VENDOR: your allocator.
  if (*memory == NULL || posix_memalign(&start, GRAFT_ALIGNMENT, bytes) != 0) {
    free(*memory);
    device->used -= bytes;
    return host->fail(GRAFT_OUT_OF_MEMORY, "out of memory (see " DEVICE_NAME ".memory_mib)");
  }
  **memory = (graft_memory){start, bytes};
  return GRAFT_OK;
}

static void free_memory(graft_device* device, graft_memory* memory) {
  free(memory->start);  // VENDOR: your allocator.
  device->used -= memory->bytes;
  free(memory);
}

static uint64_t bytes_in_use(graft_device* device) { return device->used; }

char* address_of(graft_buffer buffer) {
  return buffer.memory != NULL ? buffer.memory->start + buffer.offset : NULL;
}

// ---- Copies. This device has no streams, so each call is complete when it returns ----

static graft_status upload(graft_device* device, graft_stream* stream, graft_buffer to,
                           const void* from, uint64_t bytes) {
  memcpy(address_of(to), from, bytes);  // VENDOR: your copy to the chip.
  return GRAFT_OK;
}

static graft_status download(graft_device* device, graft_stream* stream, void* to,
                             graft_buffer from, uint64_t bytes) {
  memcpy(to, address_of(from), bytes);  // VENDOR: your copy from the chip.
  return GRAFT_OK;
}

// ---- The table. plugin.h has the optional calls that are left out, such as streams ----

static const graft_plugin plugin = {
    .size = sizeof plugin,
    .abi_major = GRAFT_ABI_MAJOR,
    .name = DEVICE_NAME,
    .count = count_devices,
    .open = open_device,
    .close = close_device,
    .describe = describe,
    .allocate = allocate,
    .free = free_memory,
    .upload = upload,
    .download = download,
    .option_count = OPTION_COUNT,
    .options = options,
    .bytes_in_use = bytes_in_use,
};

const graft_plugin* graft_plugin_init(const graft_host* engine) {
  host = engine;
  return &plugin;
}
