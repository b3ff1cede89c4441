// The fewest kernels with which a `library` device runs the benchmark's models by itself, in plain
// loops. This file takes the place of the one that `graft new-device --kind library` writes.
#include "kernels.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

enum { MOST_AXES = 8, MOST_TENSORS = 6 };

static const graft_attribute* attribute(const graft_node* node, const char* name) {
  const graft_attribute* found = node->attributes;
  while (strcmp(found->name, name) != 0) ++found;
  return found;
}

static const int64_t* integers(const graft_node* node, const char* name) {
  return attribute(node, name)->integers;
}

static int64_t bytes_of(graft_dtype dtype) {
  return dtype == GRAFT_BOOL ? 1 : dtype == GRAFT_F32 ? 4 : 8;
}

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

// ---- Walking over several tensors at once ----

typedef struct walk {
  size_t rank, tensors;
  const int64_t* shape;
  bool done;
  int64_t index[MOST_AXES];
  char* at[MOST_TENSORS];
  int64_t step[MOST_TENSORS][MOST_AXES];  // In bytes. Where it is 0, the tensor stretches.
} walk;

static void join(walk* w, const graft_value* value, void* const* data) {
  int64_t stride = bytes_of(value->dtype);
  for (size_t back = 1; back <= value->rank && back <= w->rank; ++back) {
    const int64_t size = value->shape[value->rank - back];
    w->step[w->tensors][w->rank - back] = size > 1 ? stride : 0;
    stride *= size;
  }
  w->at[w->tensors++] = data[value->id];
}

static walk walk_over(const graft_value* value) {
  return (walk){.rank = value->rank, .shape = value->shape, .done = count_of(value) == 0};
}

/// Over `domain`, with the result as tensor 0 and the operands after it.
static walk walk_node(const graft_value* domain, const graft_node* node, void* const* data) {
  walk w = walk_over(domain);
  join(&w, node->results[0], data);
  for (size_t i = 0; i < node->operand_count; ++i) join(&w, node->operands[i], data);
  return w;
}

static void advance(walk* w) {
  for (size_t axis = w->rank; axis-- > 0;) {
    const bool wraps = ++w->index[axis] == w->shape[axis];
    const int64_t moves = wraps ? 1 - w->shape[axis] : 1;
    for (size_t i = 0; i < w->tensors; ++i) w->at[i] += moves * w->step[i][axis];
    if (!wraps) return;
    w->index[axis] = 0;
  }
  w->done = true;
}

#define F32(tensor) (*(float*)w.at[tensor])
#define I64(tensor) (*(int64_t*)w.at[tensor])
#define BOOL(tensor) (*(bool*)w.at[tensor])

// ---- Element by element ----

#define ELEMENTWISE(name, statement)                                                        \
  static void name(const graft_node* node, void* const* data, int64_t* status) {            \
    for (walk w = walk_node(node->results[0], node, data); !w.done; advance(&w)) statement; \
  }

ELEMENTWISE(add_f32, F32(0) = F32(1) + F32(2))
ELEMENTWISE(add_i64, I64(0) = (int64_t)((uint64_t)I64(1) + (uint64_t)I64(2)))
ELEMENTWISE(mul_f32, F32(0) = F32(1) * F32(2))
ELEMENTWISE(mul_i64, I64(0) = (int64_t)((uint64_t)I64(1) * (uint64_t)I64(2)))
ELEMENTWISE(neg_f32, F32(0) = -F32(1))
ELEMENTWISE(silu, F32(0) = F32(1) / (1 + expf(-F32(1))))
ELEMENTWISE(less_f32, BOOL(0) = F32(1) < F32(2))
ELEMENTWISE(less_equal_i64, BOOL(0) = I64(1) <= I64(2))
ELEMENTWISE(and_bool, BOOL(0) = BOOL(1) && BOOL(2))
ELEMENTWISE(select_f32, F32(0) = BOOL(1) ? F32(2) : F32(3))
ELEMENTWISE(i64_to_bool, BOOL(0) = I64(1) != 0)
ELEMENTWISE(iota, I64(0) = w.index[0])

static void gelu(const graft_node* node, void* const* data, int64_t* status) {
  const bool approximate = *integers(node, "approximate");
  for (walk w = walk_node(node->results[0], node, data); !w.done; advance(&w)) {
    const float x = F32(1);
    const float curve =
        approximate ? tanhf(0.79788456F * (x + x * x * x * 0.044715F)) : erff(x * 0.70710678F);
    F32(0) = x * 0.5F * (1 + curve);
  }
}

// ---- Means and norms ----

static void mean(const graft_node* node, void* const* data, int64_t* status) {
  float* y = data[node->results[0]->id];
  const int64_t results = count_of(node->results[0]);
  const int64_t terms = count_of(node->operands[0]) / results;
  memset(y, 0, results * sizeof *y);
  for (walk w = walk_node(node->operands[0], node, data); !w.done; advance(&w)) F32(0) += F32(1);
  for (int64_t i = 0; i < results; ++i) y[i] /= (float)terms;
}

/// Both norms. Only `layer_norm` has a bias, and subtracts the mean.
static void norm(const graft_node* node, void* const* data, int64_t* status) {
  const bool centres = node->operand_count == 3;
  const double epsilon = attribute(node, "epsilon")->real;
  walk w = walk_node(node->results[0], node, data);
  int64_t count = 1;
  for (size_t axis = *integers(node, "axis"); axis < w.rank; ++axis) count *= w.shape[axis];
  while (!w.done) {
    const float* x = &F32(1);
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < count && centres; ++i) sum += x[i];
    const double centre = sum / (double)count;
    for (int64_t i = 0; i < count; ++i) squares += (x[i] - centre) * (x[i] - centre);
    const double factor = 1 / sqrt(squares / (double)count + epsilon);
    for (int64_t i = 0; i < count; ++i, advance(&w)) {
      F32(0) = (float)((x[i] - centre) * factor) * F32(2);
      if (centres) F32(0) += F32(3);
    }
  }
}

// ---- Movement ----

static void move(walk w, graft_dtype dtype) {
  for (; !w.done; advance(&w)) memcpy(w.at[0], w.at[1], bytes_of(dtype));
}

static void broadcast(const graft_node* node, void* const* data, int64_t* status) {
  move(walk_node(node->results[0], node, data), node->results[0]->dtype);
}

static void transpose(const graft_node* node, void* const* data, int64_t* status) {
  const walk plain = walk_node(node->results[0], node, data);
  walk w = plain;
  for (size_t axis = 0; axis < w.rank; ++axis)
    w.step[1][axis] = plain.step[1][integers(node, "order")[axis]];
  move(w, node->results[0]->dtype);
}

static void slice(const graft_node* node, void* const* data, int64_t* status) {
  walk w = walk_node(node->results[0], node, data);
  for (size_t axis = 0; axis < w.rank; ++axis) {
    w.at[1] += w.step[1][axis] * integers(node, "starts")[axis];
    w.step[1][axis] *= integers(node, "steps")[axis];
  }
  move(w, node->results[0]->dtype);
}

static void concat(const graft_node* node, void* const* data, int64_t* status) {
  const int64_t axis = *integers(node, "axis");
  for (int64_t i = 0, start = 0; i < (int64_t)node->operand_count; ++i) {
    const graft_value* part = node->operands[i];
    walk w = walk_over(part);
    join(&w, node->results[0], data);
    join(&w, part, data);
    w.at[0] += start * w.step[0][axis];
    move(w, part->dtype);
    start += part->shape[axis];
  }
}

static void gather(const graft_node* node, void* const* data, int64_t* status) {
  const int64_t axis = *integers(node, "axis");
  const int64_t size = node->operands[0]->shape[axis];
  walk w = walk_node(node->results[0], node, data);
  const int64_t stride = w.step[1][axis];
  for (w.step[1][axis] = 0; !w.done; advance(&w)) {
    int64_t pick = I64(2) < 0 ? I64(2) + size : I64(2);
    if (pick < 0 || pick >= size) {
      memcpy(status, (int64_t[]){1, I64(2), size}, 3 * sizeof *status);
      pick = 0;
    }
    memcpy(w.at[0], w.at[1] + pick * stride, bytes_of(node->results[0]->dtype));
  }
}

// ---- Products ----

static void add_multiple(float* restrict y, float factor, const float* restrict x, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] += factor * x[i];
}

static void matmul(const graft_node* node, void* const* data, int64_t* status) {
  enum { DEEP = 32, WIDE = 256 };  // A block of the second matrix that stays in the cache.
  walk w = walk_node(node->results[0], node, data);
  w.rank -= 2;
  const int64_t rows = w.shape[w.rank], columns = w.shape[w.rank + 1];
  const int64_t depth = node->operands[0]->shape[node->operands[0]->rank - 1];
  for (; !w.done; advance(&w)) {
    float *y = &F32(0), *a = &F32(1), *b = &F32(2);
    memset(y, 0, rows * columns * sizeof *y);
    for (int64_t left = 0; left < columns; left += WIDE)
      for (int64_t top = 0; top < depth; top += DEEP)
        for (int64_t row = 0; row < rows; ++row)
          for (int64_t k = top; k < least(top + DEEP, depth); ++k)
            add_multiple(y + row * columns + left, a[row * depth + k], b + k * columns + left,
                         least(WIDE, columns - left));
  }
}

/// One query at a time. The sums are rescaled whenever a greater score turns up.
static void attention(const graft_node* node, void* const* data, int64_t* status) {
  enum { Y, Q, K, V, BIAS, KEEP };
  const graft_value* k = node->operands[1];
  const int64_t keys = k->shape[k->rank - 2], depth = k->shape[k->rank - 1];
  const float scale = (float)attribute(node, "scale")->real;
  const float fill = (float)attribute(node, "fill")->real;
  walk w = walk_node(node->results[0], node, data);
  const size_t last = --w.rank;
  const int64_t width = w.shape[last];
  for (w.step[K][last - 1] = w.step[V][last - 1] = 0; !w.done; advance(&w)) {
    float* y = memset(w.at[Y], 0, width * sizeof *y);
    float peak = -INFINITY, total = 0;
    for (int64_t key = 0; key < keys; ++key) {
      float product = 0;
      for (int64_t i = 0; i < depth; ++i) product += (&F32(Q))[i] * (&F32(K))[key * depth + i];
      const float score = (w.at[KEEP][key * w.step[KEEP][last]] ? product * scale : fill) +
                          *(float*)(w.at[BIAS] + key * w.step[BIAS][last]);
      if (score > peak) {
        const float shrink = expf(peak - score);
        for (int64_t i = 0; i < width; ++i) y[i] *= shrink;
        total *= shrink;
        peak = score;
      }
      const float weight = score == -INFINITY ? 0 : expf(score - peak);
      add_multiple(y, weight, &F32(V) + key * width, width);
      total += weight;
    }
    const bool is_zero = keys == 0 || (!(total > 0) && *integers(node, "zero_nan"));
    for (int64_t i = 0; i < width; ++i) y[i] = is_zero ? 0 : y[i] / total;
  }
}

// ---- Sliding windows over [N, C, H, W] ----

/// Along one axis: result `i`, from `first` up to `end`, reads `i * stride + offset`.
typedef struct reach {
  int64_t first, end, stride, offset;
} reach;

static reach reach_of(const graft_node* node, int axis, int64_t tap) {
  reach r = {0, node->results[0]->shape[axis + 2], integers(node, "strides")[axis],
             tap * integers(node, "dilations")[axis] - integers(node, "before")[axis]};
  const int64_t size = node->operands[0]->shape[axis + 2];
  while (r.first < r.end && r.first * r.stride + r.offset < 0) ++r.first;
  while (r.first < r.end && (r.end - 1) * r.stride + r.offset >= size) --r.end;
  return r;
}

static void conv(const graft_node* node, void* const* data, int64_t* status) {
  const int64_t *in = node->operands[0]->shape, *kernel = node->operands[1]->shape;
  const int64_t* out = node->results[0]->shape;
  const int64_t taps = kernel[2] * kernel[3], per_group = out[1] / *integers(node, "groups");
  const float *images = data[node->operands[0]->id], *weights = data[node->operands[1]->id];
  float* results = data[node->results[0]->id];
  memset(results, 0, count_of(node->results[0]) * sizeof *results);
  for (int64_t tap = 0; tap < taps; ++tap) {
    const reach down = reach_of(node, 0, tap / kernel[3]),
                along = reach_of(node, 1, tap % kernel[3]);
    for (int64_t plane = 0; plane < out[0] * out[1]; ++plane)
      for (int64_t channel = 0; channel < kernel[1]; ++channel) {
        const float weight = weights[(plane % out[1] * kernel[1] + channel) * taps + tap];
        const float* image = images + (plane / per_group * kernel[1] + channel) * in[2] * in[3];
        for (int64_t row = down.first; row < down.end; ++row) {
          const float* x = image + (row * down.stride + down.offset) * in[3];
          float* y = results + (plane * out[2] + row) * out[3];
          for (int64_t i = along.first; i < along.end; ++i)
            y[i] += weight * x[i * along.stride + along.offset];
        }
      }
  }
}

static void max_pool(const graft_node* node, void* const* data, int64_t* status) {
  const int64_t *in = node->operands[0]->shape, *out = node->results[0]->shape;
  const int64_t* kernel = integers(node, "kernel");
  const float* images = data[node->operands[0]->id];
  float* results = data[node->results[0]->id];
  for (int64_t i = 0, count = count_of(node->results[0]); i < count; ++i) results[i] = -INFINITY;
  for (int64_t tap = 0; tap < kernel[0] * kernel[1]; ++tap) {
    const reach down = reach_of(node, 0, tap / kernel[1]),
                along = reach_of(node, 1, tap % kernel[1]);
    for (int64_t plane = 0; plane < out[0] * out[1]; ++plane)
      for (int64_t row = down.first; row < down.end; ++row) {
        const float* x = images + (plane * in[2] + row * down.stride + down.offset) * in[3];
        float* y = results + (plane * out[2] + row) * out[3];
        for (int64_t i = along.first; i < along.end; ++i) {
          const float element = x[i * along.stride + along.offset];
          if (element > y[i] || isnan(element)) y[i] = element;
        }
      }
  }
}

// ---- The table ----

enum { ANY = -1 };  // Of bool, i64 and f32.

static const struct {
  const char* op;
  int operand, result;  // The types of the first operand and of the result.
  kernel_function* run;
} kernels[] = {
    {"add", GRAFT_F32, GRAFT_F32, add_f32},
    {"add", GRAFT_I64, GRAFT_I64, add_i64},
    {"mul", GRAFT_F32, GRAFT_F32, mul_f32},
    {"mul", GRAFT_I64, GRAFT_I64, mul_i64},
    {"neg", GRAFT_F32, GRAFT_F32, neg_f32},
    {"less", GRAFT_F32, GRAFT_BOOL, less_f32},
    {"less_equal", GRAFT_I64, GRAFT_BOOL, less_equal_i64},
    {"and", GRAFT_BOOL, GRAFT_BOOL, and_bool},
    {"select", GRAFT_BOOL, GRAFT_F32, select_f32},
    {"cast", GRAFT_I64, GRAFT_BOOL, i64_to_bool},
    {"iota", ANY, GRAFT_I64, iota},
    {"broadcast", ANY, ANY, broadcast},
    {"transpose", ANY, ANY, transpose},
    {"slice", ANY, ANY, slice},
    {"concat", ANY, ANY, concat},
    {"gather", ANY, ANY, gather},
    {"matmul", GRAFT_F32, GRAFT_F32, matmul},
    {"gelu", GRAFT_F32, GRAFT_F32, gelu},
    {"silu", GRAFT_F32, GRAFT_F32, silu},
    {"mean", GRAFT_F32, GRAFT_F32, mean},
    {"layer_norm", GRAFT_F32, GRAFT_F32, norm},
    {"rms_norm", GRAFT_F32, GRAFT_F32, norm},
    {"attention", GRAFT_F32, GRAFT_F32, attention},
    {"conv", GRAFT_F32, GRAFT_F32, conv},
    {"max_pool", GRAFT_F32, GRAFT_F32, max_pool},
};

static bool fits(const graft_value* value, int type) {
  const int dtype = (int)value->dtype;
  return value->rank <= MOST_AXES &&
         (type == ANY ? dtype == GRAFT_BOOL || dtype == GRAFT_I64 || dtype == GRAFT_F32
                      : dtype == type);
}

static bool takes(kernel_function* run, const graft_node* node) {
  if (run == gather) return node->operands[1]->dtype == GRAFT_I64;
  if (run != conv && run != max_pool) return true;
  return node->operands[0]->rank == 4 && attribute(node, "strides")->count == 2;
}

kernel_function* find_kernel(const graft_node* node) {
  const char* reason = "it has no kernel for %s";
  for (size_t i = 0; i < sizeof kernels / sizeof *kernels; ++i) {
    if (strcmp(kernels[i].op, node->op) != 0) continue;
    if ((node->operand_count == 0 || fits(node->operands[0], kernels[i].operand)) &&
        fits(node->results[0], kernels[i].result) && takes(kernels[i].run, node))
      return kernels[i].run;
    reason = "its kernel for %s does not take these types or ranks";
  }
  host->fail(GRAFT_REFUSED, reason, node->op);
  return NULL;
}
