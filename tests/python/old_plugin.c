// A plugin from before any optional slot. Its structs end early, and are followed by rubbish.
// It negates floats, in memory of its own.
#include <stdlib.h>
#include <string.h>

#include "graft/plugin.h"

#ifndef MAJOR
#define MAJOR GRAFT_ABI_MAJOR
#endif
#ifndef LAST
#define LAST option_count
#endif

static const graft_host* host;

static char* at(graft_buffer buffer) { return (char*)buffer.memory + buffer.offset; }

static graft_status supports(graft_device* d, const graft_region* region, graft_terms* terms) {
  const int takes = !strcmp(region->nodes[0]->op, "neg") && region->inputs[0]->dtype == GRAFT_F32;
  return takes ? GRAFT_OK : host->fail(GRAFT_REFUSED, "it only negates");
}
static graft_status prepare(graft_device* d, const graft_region* r, graft_kernel** k) {
  return GRAFT_OK;
}
static graft_status launch(graft_device* d, graft_kernel* k, const graft_launch* launch) {
  for (int64_t i = 0; i < launch->region->inputs[0]->shape[0]; ++i)
    ((float*)at(launch->buffers[1]))[i] = -((float*)at(launch->buffers[0]))[i];
  return GRAFT_OK;
}

static graft_provider provider = {offsetof(graft_provider, save), "negator", GRAFT_LIBRARY,
                                  .supports = supports,           prepare,   launch};
static const graft_provider* providers[] = {&provider};
static graft_description description = {offsetof(graft_description, speeds), "old", 1, providers};

static graft_status count(int32_t* devices) { return *devices = 1, GRAFT_OK; }
static graft_status open(const graft_settings* s, graft_device** d) { return GRAFT_OK; }
static void close(graft_device* d) {}
static const graft_description* describe(graft_device* d) { return &description; }
static graft_status allocate(graft_device* d, uint64_t bytes, graft_memory** memory) {
  return posix_memalign((void**)memory, GRAFT_ALIGNMENT, bytes) ? GRAFT_OUT_OF_MEMORY : GRAFT_OK;
}
static void release(graft_device* d, graft_memory* memory) { free(memory); }
static graft_status upload(graft_device* d, graft_stream* s, graft_buffer to, const void* from,
                           uint64_t bytes) {
  return memcpy(at(to), from, bytes), GRAFT_OK;
}
static graft_status download(graft_device* d, graft_stream* s, void* to, graft_buffer from,
                             uint64_t bytes) {
  return memcpy(to, at(from), bytes), GRAFT_OK;
}

static graft_plugin plugin = {offsetof(graft_plugin, LAST),
                              MAJOR,
                              "old",
                              count,
                              open,
                              close,
                              describe,
                              allocate,
                              release,
                              upload,
                              download};

#define SPOIL(thing) memset((char*)&thing + thing.size, 0x55, sizeof thing - thing.size)

const graft_plugin* graft_plugin_init(const graft_host* engine) {
  host = engine;
  SPOIL(provider), SPOIL(description), SPOIL(plugin);
  return &plugin;
}
