// A small device that is correct until its option `fault` says otherwise. Its streams are threads,
// and its library has add, neg and gather, in f32.
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "graft/plugin.h"

static const graft_host* host;

struct graft_device {
  char fault[32];
  _Atomic uint64_t bytes_in_use;
};

struct graft_memory {
  uint64_t count;
  char* bytes;
};

struct graft_event {
  int owners, has_passed;
};

struct graft_kernel {
  enum { ADD, NEG, GATHER } op;
};

typedef struct Task {
  struct Task* next;
  void (*run)(struct Task*);
  graft_device* device;
  graft_event* event;
  graft_kernel kernel;
  void *to, *scratch;
  const void *a, *b;
  int64_t count, width, rows, *status;
} Task;

struct graft_stream {
  pthread_t thread;
  Task *first, **end;
  int is_closed;
};

// One lock for all streams and events.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
#define LOCKED(...)                                                          \
  (pthread_mutex_lock(&lock), __VA_ARGS__, pthread_cond_broadcast(&changed), \
   pthread_mutex_unlock(&lock))

static int has(const graft_device* device, const char* fault) {
  return !strcmp(device->fault, fault);
}
static void* address(graft_buffer buffer) {
  return buffer.memory ? buffer.memory->bytes + buffer.offset : NULL;
}

// ---- Streams ----

static void* serve(void* argument) {
  graft_stream* stream = argument;
  for (;;) {
    pthread_mutex_lock(&lock);
    while (!stream->first && !stream->is_closed) pthread_cond_wait(&changed, &lock);
    Task* task = stream->first;
    if (task && !(stream->first = task->next)) stream->end = &stream->first;
    pthread_mutex_unlock(&lock);
    if (!task) return NULL;
    task->run(task);
    free(task);
  }
}

static graft_status submit(graft_stream* stream, Task task) {
  if (!stream) return task.run(&task), GRAFT_OK;
  Task* queued = memcpy(malloc(sizeof task), &task, sizeof task);
  LOCKED(*stream->end = queued, stream->end = &queued->next);
  return GRAFT_OK;
}

static graft_status create_stream(graft_device* device, graft_stream** made) {
  graft_stream* stream = *made = calloc(1, sizeof *stream);
  stream->end = &stream->first;
  pthread_create(&stream->thread, NULL, serve, stream);
  return GRAFT_OK;
}

static void destroy_stream(graft_device* device, graft_stream* stream) {
  LOCKED(stream->is_closed = 1);
  pthread_join(stream->thread, NULL);
  free(stream);
}

static void release_event(graft_device* device, graft_event* event) {
  int owners;
  LOCKED(owners = --event->owners);
  if (owners == 0 && !has(device, "leaked_event")) free(event);
}

static void pass(Task* task) {
  LOCKED(task->event->has_passed = 1);
  release_event(task->device, task->event);
}

static void await(Task* task) {
  pthread_mutex_lock(&lock);
  while (!task->event->has_passed) pthread_cond_wait(&changed, &lock);
  pthread_mutex_unlock(&lock);
  release_event(task->device, task->event);
}

static graft_status record(graft_device* device, graft_stream* stream, graft_event** event) {
  *event = calloc(1, sizeof **event);
  (*event)->owners = 2;
  return submit(stream, (Task){.run = pass, .device = device, .event = *event});
}

static graft_status wait_for(graft_device* device, graft_stream* stream, graft_event* event) {
  if (has(device, stream ? "ignored_event" : "hasty_wait")) return GRAFT_OK;
  LOCKED(++event->owners);
  return submit(stream, (Task){.run = await, .device = device, .event = event});
}

static int32_t has_passed(graft_device* device, graft_event* event) {
  int answer;
  LOCKED(answer = event->has_passed);
  return answer || has(device, "hasty_poll") || has(device, "hasty_wait");
}

// ---- Memory ----

static graft_status allocate(graft_device* device, uint64_t count, graft_memory** memory) {
  static char shared[1 << 14];
  if (count > 1 << 30)
    return host->fail(has(device, "wrong_status") ? GRAFT_FAILED : GRAFT_OUT_OF_MEMORY, "too much");
  *memory = malloc(sizeof **memory);
  **memory = (graft_memory){
      count, has(device, "overlap") && count <= sizeof shared ? shared : malloc(count)};
  device->bytes_in_use += count;
  return GRAFT_OK;
}

static void free_memory(graft_device* device, graft_memory* memory) {
  if (has(device, "leak") || has(device, "overlap")) return;
  device->bytes_in_use -= memory->count;
  if (!has(device, "uncounted_leak")) free(memory->bytes);
  free(memory);
}

static void copy(Task* task) { memcpy(task->to, task->a, task->count); }

static graft_status upload(graft_device* device, graft_stream* stream, graft_buffer to,
                           const void* from, uint64_t count) {
  if (has(device, "ignored_offset")) to.offset = 0;
  return submit(stream, (Task){.run = copy, .to = address(to), .a = from, .count = count});
}

static graft_status download(graft_device* device, graft_stream* stream, void* to,
                             graft_buffer from, uint64_t count) {
  return submit(stream, (Task){.run = copy, .to = to, .a = address(from), .count = count});
}

static graft_status pin(graft_device* device, uint64_t count, void** memory) {
  posix_memalign(memory, GRAFT_ALIGNMENT, count + 8);
  if (has(device, "misaligned_pin")) *memory = (char*)*memory + 8;
  return GRAFT_OK;
}

static void unpin(graft_device* device, void* memory) {
  free((char*)memory - (uintptr_t)memory % GRAFT_ALIGNMENT);
}

static uint64_t bytes_in_use(graft_device* device) { return device->bytes_in_use; }

// ---- Kernels ----

static int op_of(const graft_node* node) {
  const graft_value* const* x = node->operands;
  if (node->results[0]->dtype != GRAFT_F32) return -1;
  if (!strcmp(node->op, "neg")) return NEG;
  if (!strcmp(node->op, "add") && x[0]->rank == 1 && x[1]->rank == 1) return ADD;
  if (!strcmp(node->op, "gather") && node->attributes[0].integers[0] == 0 && x[0]->rank == 2 &&
      x[1]->dtype == GRAFT_I64 && x[1]->shape[1] == 1)
    return GATHER;
  return -1;
}

static graft_status supports(graft_device* device, const graft_region* region, graft_terms* terms) {
  return op_of(region->nodes[0]) < 0 ? host->fail(GRAFT_REFUSED, "no such kernel") : GRAFT_OK;
}

static graft_status prepare(graft_device* device, const graft_region* region, graft_kernel** made) {
  const int op = op_of(region->nodes[0]);
  if (op == ADD && has(device, "failed_compilation")) {
    const char* command[] = {"cc", "-c", "{source}.c", "-o", "{output}.o", NULL};
    const char source[] = "#error the chip has no adder";
    void* output;
    size_t count;
    return host->run_compiler(command, source, strlen(source), &output, &count);
  }
  *made = malloc(sizeof **made);
  (*made)->op = op;
  return GRAFT_OK;
}

static void release(graft_device* device, graft_kernel* kernel) {
  if (!has(device, "leaked_kernel")) free(kernel);
}

static graft_status workspace(graft_device* device, graft_kernel* kernel,
                              const graft_region* region, uint64_t* count) {
  return *count = 16, GRAFT_OK;
}

static void add(const Task* task, float* y, const float* a, const float* b) {
  const graft_device* device = task->device;
  if (has(device, "crash")) fputs("the adder is on fire\n", stderr), abort();
  while (has(device, "hang")) sleep(1);
  const int64_t count = has(device, "skipped_tail") ? task->count / 4 * 4 : task->count;
  for (int64_t i = 0; i < count + has(device, "overrun"); ++i) {
    y[i] = a[i] + b[i];
    if (has(device, "saturate") && isinf(y[i])) y[i] = copysignf(FLT_MAX, y[i]);
    if (has(device, "flush") && fabsf(y[i]) < FLT_MIN) y[i] *= 0;
    if (has(device, "inexact")) y[i] *= 1 + 4 * FLT_EPSILON;
  }
  if (has(device, "wrong_kernel") && count > 100) y[100] = a[100] - b[100];
  if (has(device, "changed_input")) *(float*)b = 5;
  memset(task->scratch, 0, 16 + has(device, "scratch_overrun"));
}

static void gather(const Task* task, float* y, const float* table, const int64_t* indices) {
  for (int64_t i = 0; i < task->count; ++i) {
    int64_t row = indices[i / task->width];
    if (row < -task->rows || row >= task->rows) {
      const int64_t report[] = {1, row, task->rows};
      if (!has(task->device, "silent_index")) memcpy(task->status, report, sizeof report);
      row = 0;
    }
    if (row < 0) row = has(task->device, "no_negative_index") ? 0 : row + task->rows;
    y[i] = table[row * task->width + i % task->width];
  }
}

static void compute(Task* task) {
  float* y = task->to;
  const float* a = task->a;
  if (task->kernel.op == ADD) add(task, y, a, task->b);
  if (task->kernel.op == GATHER) gather(task, y, a, task->b);
  for (int64_t i = 0; task->kernel.op == NEG && i < task->count; ++i)
    y[i] = has(task->device, "unsigned_zero") && a[i] == 0 ? 0 : -a[i];
}

static graft_status launch(graft_device* device, graft_kernel* kernel, const graft_launch* launch) {
  const graft_value *first = launch->region->inputs[0], *result = launch->region->outputs[0];
  Task task = {.run = compute,
               .device = device,
               .kernel = *kernel,
               .a = address(launch->buffers[0]),
               .b = address(launch->buffers[1]),
               .to = address(launch->buffers[launch->buffer_count - 1]),
               .scratch = address(launch->scratch),
               .status = address(launch->status),
               .count = 1};
  for (size_t axis = 0; axis < result->rank; ++axis) task.count *= result->shape[axis];
  if (kernel->op == GATHER) task.rows = first->shape[0], task.width = first->shape[1];
  if (kernel->op == ADD && has(device, "leaked_workspace")) device->bytes_in_use += 48;
  return submit(has(device, "ignored_stream") ? NULL : launch->stream, task);
}

// ---- The device ----

static graft_status count_devices(int32_t* devices) { return *devices = 1, GRAFT_OK; }

static graft_status open_device(const graft_settings* settings, graft_device** device) {
  *device = calloc(1, sizeof **device);
  snprintf((*device)->fault, sizeof(*device)->fault, "%s", settings->options[0]);
  if (has(*device, "crash_on_open")) abort();
  puts("vendors' libraries like to chat");
  return GRAFT_OK;
}

static void close_device(graft_device* device) {
  if (!has(device, "leaked_device")) free(device);
}

static const graft_description* describe(graft_device* device) {
  static const graft_provider library = {.size = sizeof library,
                                         .name = "library",
                                         .kind = GRAFT_LIBRARY,
                                         .supports = supports,
                                         .prepare = prepare,
                                         .launch = launch,
                                         .release = release,
                                         .workspace = workspace};
  static const graft_provider* const providers[] = {&library};
  static const graft_description description = {sizeof description, "broken on request", 1,
                                                providers};
  return &description;
}

const graft_plugin* graft_plugin_init(const graft_host* engine) {
  static const graft_option fault = {"fault", "none", NULL, "What to get wrong."};
  static const graft_plugin plugin = {.size = sizeof plugin,
                                      .abi_major = GRAFT_ABI_MAJOR,
                                      .name = "faulty",
                                      .count = count_devices,
                                      .open = open_device,
                                      .close = close_device,
                                      .describe = describe,
                                      .allocate = allocate,
                                      .free = free_memory,
                                      .upload = upload,
                                      .download = download,
                                      .option_count = 1,
                                      .options = &fault,
                                      .create_stream = create_stream,
                                      .destroy_stream = destroy_stream,
                                      .record = record,
                                      .wait = wait_for,
                                      .has_passed = has_passed,
                                      .release_event = release_event,
                                      .allocate_pinned = pin,
                                      .free_pinned = unpin,
                                      .bytes_in_use = bytes_in_use};
  host = engine;
  return &plugin;
}
