// A `generated` provider. The engine writes each fused kernel as C, and this file compiles, loads
// and launches it. That is enough for every op, so there are no kernels to write.
#define _GNU_SOURCE  // For memfd_create.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device.h"

// VENDOR: describe one of your cores. Kernels are tiled to suit it.
static const graft_target target = {
    .size = sizeof target,
    .vector_bytes = 16,
    .registers = 16,
    .workers = 1,
    .cache_bytes = 256 << 10,
    .prelude = "",  // Your intrinsics, as in "#define gk_exp_f32(x) chip_exp(x)\n".
};

// VENDOR: your compiler. The source is GNU C with vector types, and its integers must wrap around.
// clang-format off
static const char* const command[] = {
    "cc", "-O2", "-std=gnu11", "-fwrapv", "-fno-strict-aliasing", "-fno-math-errno", "-w",
    "-fPIC", "-shared", "{source}.c", "-o", "{output}.so", "-lm", NULL};
// clang-format on

struct graft_kernel {
  graft_main_function* main;
  void* library;
  int file;  // It stays open, or the loader would take the next file of that number for this one.
  size_t count;
  char binary[];
};

static void release(graft_device* device, graft_kernel* kernel) {
  if (kernel->library != NULL) dlclose(kernel->library);  // VENDOR: unload it.
  if (kernel->file >= 0) close(kernel->file);
  free(kernel);
}

/// Also serves the kernel cache, which spares later processes the compiler.
static graft_status load(graft_device* device, const void* binary, size_t count,
                         graft_kernel** loaded) {
  graft_kernel* kernel = calloc(1, sizeof *kernel + count);
  if (kernel == NULL) return host->fail(GRAFT_FAILED, "out of host memory");
  memcpy(kernel->binary, binary, count);
  kernel->count = count;

  // VENDOR: load the binary onto your chip, and find `graft_main` in it.
  const char* problem = "cannot write a file in memory";
  kernel->file = memfd_create("kernel", MFD_CLOEXEC);
  if (kernel->file >= 0 && write(kernel->file, binary, count) == (ssize_t)count) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", kernel->file);
    kernel->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (kernel->library != NULL)
      kernel->main = (graft_main_function*)dlsym(kernel->library, "graft_main");
    if (kernel->main == NULL) problem = dlerror();
  }
  if (kernel->main == NULL) {
    host->fail(GRAFT_FAILED, "cannot load a kernel: %s", problem);
    release(device, kernel);
    return GRAFT_FAILED;
  }
  *loaded = kernel;
  return GRAFT_OK;
}

static graft_status save(graft_device* device, graft_kernel* kernel, const void** binary,
                         size_t* count) {
  *binary = kernel->binary;
  *count = kernel->count;
  return GRAFT_OK;
}

/// If the compiler fails, crashes or hangs, the engine shows its log, and the work falls back.
static graft_status prepare(graft_device* device, const graft_region* region,
                            graft_kernel** kernel) {
  void* binary = NULL;
  size_t count = 0;
  graft_status status =
      host->run_compiler(command, region->source, strlen(region->source), &binary, &count);
  if (status == GRAFT_OK) status = load(device, binary, count, kernel);
  free(binary);
  return status;
}

static graft_status launch(graft_device* device, graft_kernel* kernel, const graft_launch* work) {
  void* buffers[work->buffer_count];
  for (size_t i = 0; i < work->buffer_count; ++i) buffers[i] = address_of(work->buffers[i]);
  char* scratch = address_of(work->scratch);
  int64_t* status = (int64_t*)address_of(work->status);

  // VENDOR: spread the tasks over `target.workers` cores, in any order. The scratch memory of core
  // `w` starts at `scratch + w * work->scratch_bytes`.
  for (int64_t task = 0; task < work->tasks; ++task)
    kernel->main(buffers, work->symbols, task, work->tasks, scratch, status);
  return GRAFT_OK;
}

// VENDOR: add `supports`, to refuse what your chip cannot do, such as f64.
const graft_provider provider = {
    .size = sizeof provider,
    .name = "generated",
    .kind = GRAFT_GENERATED,
    .target = &target,
    // Each build of this file retires the cached kernels. VENDOR: name your compiler and chip.
    .identity = __DATE__ " " __TIME__,
    .prepare = prepare,
    .launch = launch,
    .release = release,
    .save = save,
    .load = load,
};
