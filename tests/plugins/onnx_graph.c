// A `graph` provider that hands each region, as ONNX, to functions that the test supplies. It takes
// the place of graph.c in a scaffold.
#include "device.h"

typedef struct array {
  void* data;
  int64_t dtype, rank;
  const int64_t* shape;
} array;

#pragma GCC visibility push(default)
/// Gives a number for the model, or 0 if it cannot be compiled.
intptr_t (*compile_model)(const void* onnx, size_t count);
/// The arrays are the model's inputs, and then its outputs. Gives 0 for a failure.
int (*run_model)(intptr_t model, size_t count, const array* arrays);
#pragma GCC visibility pop

static graft_status prepare(graft_device* device, const graft_region* region,
                            graft_kernel** kernel) {
  *kernel = (graft_kernel*)compile_model(region->onnx, region->onnx_count);
  return *kernel != NULL ? GRAFT_OK : host->fail(GRAFT_FAILED, "the test refuses the model");
}

static graft_status launch(graft_device* device, graft_kernel* kernel, const graft_launch* work) {
  const graft_region* region = work->region;
  array arrays[work->buffer_count];
  size_t count = 0;
  for (size_t i = 0; i < work->buffer_count; ++i) {
    const graft_value* value =
        i < region->input_count ? region->inputs[i] : region->outputs[i - region->input_count];
    if (value->weight == 0 || (provider.habits & GRAFT_OWNS_WEIGHTS) == 0)
      arrays[count++] =
          (array){address_of(work->buffers[i]), value->dtype, (int64_t)value->rank, value->shape};
  }
  return run_model((intptr_t)kernel, count, arrays) ? GRAFT_OK
                                                    : host->fail(GRAFT_FAILED, "the model failed");
}

#ifndef HABITS
#define HABITS 0
#endif

const graft_provider provider = {
    .size = sizeof provider,
    .name = "onnx",
    .kind = GRAFT_GRAPH,
    .prepare = prepare,
    .launch = launch,
    .habits = GRAFT_WANTS_ONNX | HABITS,
};
