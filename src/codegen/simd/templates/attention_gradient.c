// The gradients of attention. A task is one head, and takes its queries a block at a time, in the
// lanes. The weights are computed again, so they never leave the cache.
enum {
  VECTORS = $vectors,
  QUERIES = VECTORS * LANES,
  KEYS = $block,  // With more keys than this, the scores are computed twice.
  ROWS = $tile_rows,
  DEPTH = $depth,
  WIDTH = $width,
  CUTS = ((DEPTH > WIDTH ? DEPTH : WIDTH) + QUERIES - 1) / QUERIES
};
typedef vf32 Row[VECTORS];

// A block of the rows of q or dy, as they are and transposed.
typedef struct {
  Row rows[CUTS][QUERIES], columns[CUTS * QUERIES];
} Both;

typedef struct {
  Both asked, given;
  Row weights[KEYS], slopes[KEYS], dq[CUTS * QUERIES];
} Memory;
_Static_assert(sizeof(Memory) <= $scratch_bytes, "the scratch is too small");

#define EACH_VECTOR GK_UNROLL for (int v = 0; v < VECTORS; ++v)
GK_INLINE int lanes_of(i64 at, i64 end) { return at >= end ? 0 : gk_least(LANES, end - at); }

// The first `columns` of to[r] become the sum over k of left[r, k] * right[k], or have it added.
GK_INLINE void tile(const int rows, f32* to, i64 to_stride, i64 columns, int adds, const f32* left, i64 row_stride, i64 k_stride,
                    const Row* right, i64 depth) {
  Row total[ROWS];
  GK_UNROLL for (int r = 0; r < rows; ++r)
    EACH_VECTOR total[r][v] = adds ? gk_load_f32(to + r * to_stride + v * LANES, lanes_of(v * LANES, columns)) : (vf32){0};
  GK_ROLLED for (i64 k = 0; k < depth; ++k, left += k_stride)
    GK_UNROLL for (int r = 0; r < rows; ++r) EACH_VECTOR total[r][v] += left[r * row_stride] * right[k][v];
  GK_UNROLL for (int r = 0; r < rows; ++r)
    EACH_VECTOR gk_store_f32(to + r * to_stride + v * LANES, total[r][v], lanes_of(v * LANES, columns));
}

GK_INLINE void multiply(i64 rows, f32* to, i64 to_stride, i64 columns, int adds, const f32* left, i64 row_stride, i64 k_stride,
                        const Row* right, i64 depth) {
#define TILE(n) tile(n, to + r * to_stride, to_stride, columns, adds, left + r * row_stride, row_stride, k_stride, right, depth)
  i64 r = 0;
  GK_ROLLED for (; r + ROWS <= rows; r += ROWS) TILE(ROWS);
  GK_ROLLED for (; r < rows; ++r) TILE(1);
}

// Rows past the last are zeros.
static void fetch(Both* to, const f32* from, i64 stride, i64 count, i64 size) {
  for (i64 top = 0; top < QUERIES; top += LANES)
    for (i64 d = 0; d < CUTS * QUERIES; d += LANES) {
      vf32 square[LANES];
      GK_ROLLED for (int l = 0; l < LANES; ++l)
        square[l] = to->rows[d / QUERIES][top + l][d % QUERIES / LANES] = gk_load_f32(from + (top + l) * stride + d, top + l < count ? lanes_of(d, size) : 0);
      gk_transpose(square);
      GK_UNROLL for (int l = 0; l < LANES; ++l) to->columns[d + l][top / LANES] = square[l];
    }
}

// Adds the products of `factors` and the block's rows to the gradients of `count` keys or values.
GK_INLINE void credit(f32* to, i64 stride, const i64 size, i64 count, int adds, const Row* factors, const Both* block) {
  GK_ROLLED for (i64 d = 0; d < size; d += QUERIES)
    multiply(count, to + d, stride, size % QUERIES == 0 ? QUERIES : size - d, adds, (const f32*)factors, QUERIES, 1, block->rows[d / QUERIES], QUERIES);
}

GK_INLINE vf32 masked($parameters, i64 head, i64 query, i64 key, vf32 score) {
  const int active = $queries % LANES == 0 ? LANES : lanes_of(query, $queries);
  $mask
}

GK_INLINE void run($parameters) {
  Memory* const memory = scratch;
  const i64 head = task;
  $find_operands

  // With no queries, one empty block still clears the gradients.
  for (i64 top = 0; top < $queries || top == 0; top += QUERIES) {
    const i64 count = gk_least(QUERIES, $queries - top);
    Row highest, total = {0}, expected = {0};
    fetch(&memory->given, dy + top * $dy_stride, $dy_stride, count, WIDTH);
    fetch(&memory->asked, y + top * $y_stride, $y_stride, count, WIDTH);
    for (i64 d = 0; d < WIDTH; ++d) EACH_VECTOR expected[v] += memory->given.columns[d][v] * memory->asked.columns[d][v];
    fetch(&memory->asked, q + top * $q_stride, $q_stride, count, DEPTH);
    EACH_VECTOR highest[v] = gk_splat(f32, -__FLT_MAX__);
    __builtin_memset(memory->dq, 0, sizeof memory->dq);

    // The first pass finds the sums of the weights, and the second uses them.
    for (int pass = 0; pass < 2; ++pass)
      for (i64 first = 0; first < $keys; first += KEYS) {
        const i64 keys = gk_least(KEYS, $keys - first);
        Row* const weights = memory->weights;
        if (pass == 0 || $keys > KEYS) {
          Row peak, added = {0};
          multiply(keys, (f32*)weights, QUERIES, QUERIES, 0, k + first * $k_stride, $k_stride, 1, memory->asked.columns, DEPTH);
          EACH_VECTOR peak[v] = highest[v];
          for (i64 i = 0; i < keys; ++i)
            EACH_VECTOR if (v * LANES < count) peak[v] = gk_larger(weights[i][v] = masked($arguments, head, top + v * LANES, first + i, weights[i][v]), peak[v]);
          for (i64 i = 0; i < keys; ++i) EACH_VECTOR added[v] += weights[i][v] = gk_weight_of(weights[i][v] - peak[v]);
          if (pass == 0) EACH_VECTOR total[v] = total[v] * gk_weight_of(highest[v] - peak[v]) + added[v], highest[v] = peak[v];
          if (pass == 0) continue;
        }

        multiply(keys, (f32*)memory->slopes, QUERIES, QUERIES, 0, values + first * $values_stride, $values_stride, 1, memory->given.columns, WIDTH);
        EACH_VECTOR {
          const vi32 counts = (gk_lanes(i32) < (i32)(count - v * LANES)) & ($zero_nan ? total[v] > 0.0f : ~(vi32){0});
          const vf32 share = 1.0f / total[v];
          for (i64 i = 0; i < keys; ++i) {
            weights[i][v] = gk_select(counts, weights[i][v] * share, (vf32){0});
            memory->slopes[i][v] = weights[i][v] * (memory->slopes[i][v] - expected[v]) * $scale;
          }
        }
        multiply(DEPTH, (f32*)memory->dq, QUERIES, QUERIES, 1, k + first * $k_stride, 1, $k_stride, memory->slopes, keys);
        credit(dk + first * $dk_stride, $dk_stride, DEPTH, keys, top > 0, memory->slopes, &memory->asked);
        credit(dv + first * $dv_stride, $dv_stride, WIDTH, keys, top > 0, weights, &memory->given);
      }

    for (i64 row = 0; row < count; row += LANES)
      for (i64 d = 0; d < DEPTH; d += LANES) {
        vf32 square[LANES];
        GK_UNROLL for (int l = 0; l < LANES; ++l) square[l] = memory->dq[d + l][row / LANES];
        gk_transpose(square);
        GK_ROLLED for (int l = 0; l < lanes_of(row, count); ++l) gk_store_f32(dq + (top + row + l) * $dq_stride + d, square[l], lanes_of(d, DEPTH));
      }
  }
}
