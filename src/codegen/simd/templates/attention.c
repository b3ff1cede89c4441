// Attention that holds the scores of one block of keys at a time. Queries lie in the lanes, so
// softmax needs no sum across lanes, and keys and values are read in place.
enum {
  VECTORS = $vectors,
  QUERIES = VECTORS * LANES,
  KEYS = $block,
  ROWS = $tile_rows,
  DEPTH = $depth,
  WIDTH = $width
};
typedef vf32 Row[VECTORS];
typedef $T T;
#define WIDENED(stored) $widened
#define SPLAT(element) WIDENED(gk_splat($T, element))

// A mask of -100 would leave subnormal weights, and those take a hundred cycles to multiply.
GK_INLINE vf32 weight_of(vf32 x) { return gk_exp_f32(gk_select(x < -87.0f, gk_splat(f32, -200), x)); }

// to[r] = to[r] * decay + the sum over k of left[r, k] * right[k]. A null decay is 0.
GK_INLINE void tile(const int rows, Row* to, const vf32* decay, const T* left, i64 row_stride,
                    i64 k_stride, const Row* right, i64 depth) {
  Row total[ROWS];
  GK_UNROLL for (int r = 0; r < rows; ++r)
    GK_UNROLL for (int v = 0; v < VECTORS; ++v) total[r][v] = decay ? to[r][v] * decay[v] : (vf32){0};
  GK_ROLLED for (i64 k = 0; k < depth; ++k, left += k_stride)
    GK_UNROLL for (int r = 0; r < rows; ++r)
      GK_UNROLL for (int v = 0; v < VECTORS; ++v) total[r][v] += SPLAT(left[r * row_stride]) * right[k][v];
  GK_UNROLL for (int r = 0; r < rows; ++r)
    GK_UNROLL for (int v = 0; v < VECTORS; ++v) to[r][v] = total[r][v];
}

GK_INLINE void multiply(i64 rows, Row* to, const vf32* decay, const T* left, i64 row_stride,
                        i64 k_stride, const Row* right, i64 depth) {
#define TILE(n) tile(n, to + r, decay, left + r * row_stride, row_stride, k_stride, right, depth)
  i64 r = 0;
  for (; r + ROWS <= rows; r += ROWS) TILE(ROWS);
  for (; ROWS > 4 && r + 4 <= rows; r += 4) TILE(4);
  for (; r < rows; ++r) TILE(1);
}

// A task is one block of the queries of one head.
GK_INLINE void run($parameters) {
  const i64 blocks = ($queries + QUERIES - 1) / QUERIES;
  const i64 head = task / blocks, top = task % blocks * QUERIES, count = gk_least(QUERIES, $queries - top);
  Row *const asked = scratch, *const sums = asked + DEPTH, *const scores = sums + WIDTH;
  $find_operands

  __builtin_memset(asked, 0, (DEPTH + WIDTH) * sizeof(Row));
  for (i64 i = 0; i < count; ++i)
    for (i64 d = 0; d < DEPTH; ++d) ((f32*)asked[d])[i] = SPLAT(q[(top + i) * $q_stride + d])[0];

  Row highest, total, decay;
  for (int v = 0; v < VECTORS; ++v) highest[v] = gk_splat(f32, -__FLT_MAX__), total[v] = (vf32){0};

  for (i64 first = 0; first < $keys; first += KEYS) {
    const i64 keys = gk_least(KEYS, $keys - first);
    multiply(keys, scores, 0, k + first * $k_stride, $k_stride, 1, asked, DEPTH);
    for (int v = 0; v < VECTORS; ++v) {
      const i64 query = top + v * LANES;
      const int active = $queries % LANES == 0 ? LANES : gk_least(LANES, $queries - query);
      decay[v] = (vf32){0};
      if (query >= $queries) continue;
      vf32 peak = highest[v], added = {0};
      for (i64 key = first; key < first + keys; ++key) {
        vf32 score = scores[key - first][v];
        $mask
        scores[key - first][v] = score;
        peak = gk_select(score > peak, score, peak);
      }
      for (i64 i = 0; i < keys; ++i) added += scores[i][v] = weight_of(scores[i][v] - peak);
      decay[v] = weight_of(highest[v] - peak);
      total[v] = total[v] * decay[v] + added;
      highest[v] = peak;
    }
    multiply(WIDTH, sums, decay, values + first * $v_stride, 1, $v_stride, scores, keys);
  }

  for (i64 query = top; query < top + count; ++query) {
    const f32 weight = ((f32*)total)[query - top];
    const int is_void = $keys == 0 || ($zero_nan && !(weight > 0));
    for (i64 column = 0; column < WIDTH; column += LANES) {
      const int active = WIDTH % LANES == 0 ? LANES : gk_least(LANES, WIDTH - column);
      const vf32 sum = gk_each(f32, ((f32*)sums[column + l])[query - top]);
      const vf32 result = is_void ? (vf32){0} : sum * (1 / weight);
      $epilogue
    }
  }
}
