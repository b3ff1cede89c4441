// A `graph` provider. It is asked about one op at a time, and then handed the largest subgraphs
// that those ops make up. Its "compiler" only lists a kernel of kernels.c for each node.
#include <stdlib.h>

#include "kernels.h"

struct graft_kernel {
  uint64_t workspace_bytes;
  struct step {
    kernel_function* run;
    uint64_t offset;  // Of its result in the workspace, unless that is an output.
  } steps[];
};

/// VENDOR: say which ops your compiler takes.
static graft_status supports(graft_device* device, const graft_region* region, graft_terms* terms) {
  return find_kernel(region->nodes[0]) != NULL ? GRAFT_OK : GRAFT_REFUSED;
}

/// VENDOR: your graph compiler. Walk `region->nodes`, as here. Or add GRAFT_WANTS_ONNX and
/// GRAFT_OWNS_WEIGHTS to the habits below, and pass `region->onnx` to `host->run_compiler`.
static graft_status prepare(graft_device* device, const graft_region* region,
                            graft_kernel** prepared) {
  graft_kernel* kernel = calloc(1, sizeof *kernel + region->node_count * sizeof(struct step));
  if (kernel == NULL) return host->fail(GRAFT_FAILED, "out of host memory");
  for (size_t i = 0; i < region->node_count; ++i) {
    const graft_node* node = region->nodes[i];
    kernel->steps[i] = (struct step){find_kernel(node), kernel->workspace_bytes};
    // No element is wider than this.
    kernel->workspace_bytes += count_of(node->results[0]) * sizeof(double);
  }
  *prepared = kernel;
  return GRAFT_OK;
}

static graft_status workspace(graft_device* device, graft_kernel* kernel,
                              const graft_region* region, uint64_t* bytes) {
  *bytes = kernel->workspace_bytes;
  return GRAFT_OK;
}

/// VENDOR: run what you compiled on `work->buffers`, which are the inputs and then the outputs.
static graft_status launch(graft_device* device, graft_kernel* kernel, const graft_launch* work) {
  const graft_region* region = work->region;
  void** data = calloc(region->value_count, sizeof *data);
  if (data == NULL) return host->fail(GRAFT_FAILED, "out of host memory");
  find_buffers(work, data);
  for (size_t i = 0; i < region->node_count; ++i) {
    const graft_node* node = region->nodes[i];
    const graft_value* result = node->results[0];
    if (data[result->id] == NULL)
      data[result->id] = address_of(work->scratch) + kernel->steps[i].offset;
    if (count_of(result) > 0) kernel->steps[i].run(node, data, (int64_t*)address_of(work->status));
  }
  free(data);
  return GRAFT_OK;
}

static void release(graft_device* device, graft_kernel* kernel) { free(kernel); }

const graft_provider provider = {
    .size = sizeof provider,
    .name = "graph",
    .kind = GRAFT_GRAPH,
    .supports = supports,
    .prepare = prepare,
    .launch = launch,
    .release = release,
    .habits = GRAFT_STATIC_SHAPES,
    .workspace = workspace,
};
