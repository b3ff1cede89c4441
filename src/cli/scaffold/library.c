// A `library` provider. It is handed one op at a time, and runs a kernel of kernels.c for it.
#include <stdlib.h>

#include "kernels.h"

struct graft_kernel {
  kernel_function* run;
};

/// VENDOR: to have operands in a layout of your own, such as NHWC, fill in `terms`.
static graft_status supports(graft_device* device, const graft_region* region, graft_terms* terms) {
  return find_kernel(region->nodes[0]) != NULL ? GRAFT_OK : GRAFT_REFUSED;
}

/// VENDOR: make your library's descriptors here, and choose its algorithm.
static graft_status prepare(graft_device* device, const graft_region* region,
                            graft_kernel** kernel) {
  *kernel = malloc(sizeof **kernel);
  if (*kernel == NULL) return host->fail(GRAFT_FAILED, "out of host memory");
  (*kernel)->run = find_kernel(region->nodes[0]);
  return GRAFT_OK;
}

static graft_status launch(graft_device* device, graft_kernel* kernel, const graft_launch* work) {
  void* data[work->region->value_count];
  find_buffers(work, data);
  kernel->run(work->region->nodes[0], data, (int64_t*)address_of(work->status));
  return GRAFT_OK;
}

static void release(graft_device* device, graft_kernel* kernel) { free(kernel); }

const graft_provider provider = {
    .size = sizeof provider,
    .name = "library",
    .kind = GRAFT_LIBRARY,
    .supports = supports,
    .prepare = prepare,
    .launch = launch,
    .release = release,
};
