// A few kernels, on row-major f32. Every other op is decomposed, or falls back to the host.
// VENDOR: call your library from these, and add more. `graft conform` says which would gain most,
// and graft's docs/device-ops.md what each op means.
#include "kernels.h"

#include <string.h>

/// Which of an operand's elements goes with element `i` of the result, when its axes of size 1
/// stretch. The last `skip` axes take no part.
static int64_t stretched(const graft_value* operand, const graft_value* result, size_t skip,
                         int64_t i) {
  int64_t position = 0;
  int64_t stride = 1;
  for (size_t back = skip + 1; back <= operand->rank; ++back) {
    const int64_t size = operand->shape[operand->rank - back];
    if (size > 1) position += i % size * stride;
    stride *= size;
    i /= result->shape[result->rank - back];
  }
  return position;
}

static float element(const graft_node* node, void* const* data, size_t operand, int64_t i) {
  const graft_value* x = node->operands[operand];
  return ((const float*)data[x->id])[stretched(x, node->results[0], 0, i)];
}

static void add(const graft_node* node, void* const* data, int64_t* status) {
  float* y = data[node->results[0]->id];
  for (int64_t i = 0, count = count_of(node->results[0]); i < count; ++i)
    y[i] = element(node, data, 0, i) + element(node, data, 1, i);
}

static void mul(const graft_node* node, void* const* data, int64_t* status) {
  float* y = data[node->results[0]->id];
  for (int64_t i = 0, count = count_of(node->results[0]); i < count; ++i)
    y[i] = element(node, data, 0, i) * element(node, data, 1, i);
}

static void relu(const graft_node* node, void* const* data, int64_t* status) {
  const float* x = data[node->operands[0]->id];
  float* y = data[node->results[0]->id];
  for (int64_t i = 0, count = count_of(node->results[0]); i < count; ++i)
    y[i] = x[i] < 0 ? 0 : x[i];  // NaN stays NaN.
}

static void matmul(const graft_node* node, void* const* data, int64_t* status) {
  const graft_value *left = node->operands[0], *right = node->operands[1];
  const graft_value* result = node->results[0];
  const int64_t rows = left->shape[left->rank - 2], depth = left->shape[left->rank - 1];
  const int64_t columns = right->shape[right->rank - 1];
  for (int64_t row = 0; row * columns < count_of(result); ++row) {
    const int64_t matrix = row / rows;
    const float* a = (const float*)data[left->id] +
                     (stretched(left, result, 2, matrix) * rows + row % rows) * depth;
    const float* b =
        (const float*)data[right->id] + stretched(right, result, 2, matrix) * depth * columns;
    float* y = (float*)data[result->id] + row * columns;
    memset(y, 0, columns * sizeof *y);
    for (int64_t k = 0; k < depth; ++k)
      for (int64_t column = 0; column < columns; ++column)
        y[column] += a[k] * b[k * columns + column];
  }
}

/// Only a `graph` provider is asked for it.
static void reshape(const graft_node* node, void* const* data, int64_t* status) {
  const graft_value* result = node->results[0];
  memcpy(data[result->id], data[node->operands[0]->id], count_of(result) * sizeof(float));
}

static const struct {
  const char* op;
  kernel_function* run;
} kernels[] = {
    {"add", add}, {"mul", mul}, {"relu", relu}, {"matmul", matmul}, {"reshape", reshape},
};

kernel_function* find_kernel(const graft_node* node) {
  for (size_t i = 0; i < sizeof kernels / sizeof *kernels; ++i) {
    if (strcmp(kernels[i].op, node->op) != 0) continue;
    if (node->results[0]->dtype == GRAFT_F32) return kernels[i].run;
    host->fail(GRAFT_REFUSED, "its kernel for %s takes only f32", node->op);
    return NULL;
  }
  host->fail(GRAFT_REFUSED, "it has no kernel for %s", node->op);
  return NULL;
}
