// The chip's kernels, as a provider calls them.
#pragma once

#include "device.h"

/// Computes one node, with this launch's sizes. `data` has the address of each value, by its `id`.
/// `status` is for a kernel that picks by index: see `graft_launch`.
typedef void kernel_function(const graft_node* node, void* const* data, int64_t* status);

/// Null if there is none, with the reason given to `host->fail`. Sizes may be GRAFT_VARIES.
kernel_function* find_kernel(const graft_node* node);

static inline int64_t count_of(const graft_value* value) {
  int64_t count = 1;
  for (size_t axis = 0; axis < value->rank; ++axis) count *= value->shape[axis];
  return count;
}

/// Fills in `data` for the region's inputs and outputs.
static inline void find_buffers(const graft_launch* work, void** data) {
  const graft_region* region = work->region;
  const graft_buffer* buffer = work->buffers;
  for (size_t i = 0; i < region->input_count; ++i)
    data[region->inputs[i]->id] = address_of(*buffer++);
  for (size_t i = 0; i < region->output_count; ++i)
    data[region->outputs[i]->id] = address_of(*buffer++);
}
