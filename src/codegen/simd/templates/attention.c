// Attention that holds the scores of one block of keys at a time. Queries lie in the lanes, so
// softmax needs no sum across lanes.
enum {
  VECTORS = $vectors,
  QUERIES = VECTORS * LANES,
  BLOCKS = $blocks,  // Of queries, in a task. They share the work of fetching keys and values.
  KEYS = $block,
  ROWS = $tile_rows,
  DEPTH = $depth,
  WIDTH = $width,
  // The same in whole vectors.
  DEEP = (DEPTH + LANES - 1) / LANES * LANES,
  WIDE = (WIDTH + LANES - 1) / LANES * LANES
};
typedef vf32 Row[VECTORS];
typedef $T T;
#define WIDENED(stored) $widened

typedef struct {
  Row asked[DEEP], sums[WIDE];
  Row highest, total;  // Of the scores so far, and of their weights.
  Row level;           // The most that the masks have added to a score so far.
} Block;

typedef struct {
  f32 keys[KEYS][DEEP], values[KEYS][WIDE];
  Row scores[KEYS];
  Block blocks[BLOCKS];
} Memory;
_Static_assert(sizeof(Memory) <= $scratch_bytes, "the scratch is too small");

GK_INLINE vf32 load(const T* row, i64 size, i64 at) { return WIDENED(gk_load_$T(row + at, gk_least(LANES, size - at))); }

// to[r] = to[r] * decay + the sum over k of left[r, k] * right[k]. A null decay is 0.
GK_INLINE void tile(const int rows, Row* to, const vf32* decay, const f32* left, i64 row_stride,
                    i64 k_stride, const Row* right, i64 depth) {
  Row total[ROWS];
  GK_UNROLL for (int r = 0; r < rows; ++r)
    GK_UNROLL for (int v = 0; v < VECTORS; ++v) total[r][v] = decay ? to[r][v] * decay[v] : (vf32){0};
  GK_ROLLED for (i64 k = 0; k < depth; ++k, left += k_stride)
    GK_UNROLL for (int r = 0; r < rows; ++r)
      GK_UNROLL for (int v = 0; v < VECTORS; ++v) total[r][v] += left[r * row_stride] * right[k][v];
  GK_UNROLL for (int r = 0; r < rows; ++r)
    GK_UNROLL for (int v = 0; v < VECTORS; ++v) to[r][v] = total[r][v];
}

GK_INLINE void multiply(i64 rows, Row* to, const vf32* decay, const f32* left, i64 row_stride,
                        i64 k_stride, const Row* right, i64 depth) {
#define TILE(n) tile(n, to + r, decay, left + r * row_stride, row_stride, k_stride, right, depth)
  i64 r = 0;
  GK_ROLLED for (; r + ROWS <= rows; r += ROWS) TILE(ROWS);
  GK_ROLLED for (; ROWS > 4 && r + 4 <= rows; r += 4) TILE(4);
  GK_ROLLED for (; r < rows; ++r) TILE(1);
}

GK_INLINE int active_from(i64 query, i64 queries) { return queries % LANES == 0 ? LANES : gk_least(LANES, queries - query); }

GK_INLINE vf32 masked($parameters, i64 head, i64 query, i64 key, vf32 score) {
  const int active = active_from(query, $queries);
  $mask
}

// Vectors past the last query repeat the block's first.
#define EACH_VECTOR GK_UNROLL for (int v = 0; v < VECTORS; ++v)
#define QUERY (top + ($queries % QUERIES == 0 || top + v * LANES < $queries ? v * LANES : 0))
#define MASKED(key, score) masked($arguments, head, QUERY, key, score)

// Whether a key can have any weight for one of the block's queries, if no score passes `bound`.
GK_INLINE int matters($parameters, i64 head, i64 top, i64 key, const Block* block, f32 bound) {
  vi32 any = {0};
  EACH_VECTOR any |= gk_first(active_from(QUERY, $queries), ~(MASKED(key, (vf32){0}) < block->level[v] - (2 * bound + 90)), (vi32){0});
  return gk_any(any);
}

// Takes in the keys from `first` on, which `memory` holds.
GK_INLINE void attend($parameters, i64 head, i64 top, i64 first, i64 end, Memory* memory, Block* block, f32 bound) {
  i64 from = first;
  if ($may_skip) {
    Row most;
    EACH_VECTOR most[v] = block->level[v];
    for (i64 key = first; key < end; ++key) EACH_VECTOR most[v] = gk_larger(MASKED(key, (vf32){0}), most[v]);
    EACH_VECTOR block->level[v] = most[v];
    while (from < end && !matters($arguments, head, top, end - 1, block, bound)) --end;
    while (from < end && !matters($arguments, head, top, from, block, bound)) ++from;
    if (from == end) return;
  }

  Row* const scores = memory->scores;
  Row peak, decay, added = {0};
  multiply(end - from, scores, 0, memory->keys[from - first], DEEP, 1, block->asked, DEPTH);
  EACH_VECTOR peak[v] = block->highest[v];
  for (i64 i = 0; i < end - from; ++i) EACH_VECTOR peak[v] = gk_larger(scores[i][v] = MASKED(from + i, scores[i][v]), peak[v]);
  for (i64 i = 0; i < end - from; ++i) EACH_VECTOR added[v] += scores[i][v] = gk_weight_of(scores[i][v] - peak[v]);
  EACH_VECTOR {
    decay[v] = gk_weight_of(block->highest[v] - peak[v]);
    block->total[v] = block->total[v] * decay[v] + added[v];
    block->highest[v] = peak[v];
  }
  multiply(WIDTH, block->sums, decay, memory->values[from - first], 1, WIDE, scores, end - from);
}

// A task is some blocks of the queries of one head.
GK_INLINE void run($parameters) {
  const i64 groups = tasks / $heads, head = task / groups, all = ($queries + QUERIES - 1) / QUERIES;
  const i64 begin = task % groups * all / groups * QUERIES, end = gk_least($queries, (task % groups + 1) * all / groups * QUERIES);
  Memory* const memory = scratch;
#define BLOCK_OF(query) (memory->blocks + (query - begin) / QUERIES)
  $find_operands

  // No score is larger than the product of these sums' roots, unless something is not finite.
  vf32 asked_squares = {0}, key_squares = {0};
  for (i64 top = begin; top < end; top += QUERIES)
    for (int v = 0; v < VECTORS; ++v) {
      Block* const block = BLOCK_OF(top);
      block->highest[v] = block->level[v] = gk_splat(f32, -__FLT_MAX__), block->total[v] = (vf32){0};
      for (i64 column = 0; column < WIDE; ++column) block->sums[column][v] = (vf32){0};
      GK_ROLLED for (i64 d = 0; d < DEPTH; d += LANES) {
        vf32 square[LANES];
        GK_UNROLL for (int l = 0; l < LANES; ++l) {
          square[l] = load(q + gk_least(top + v * LANES + l, end - 1) * $q_stride, DEPTH, d);
          if ($may_skip) asked_squares += square[l] * square[l];
        }
        gk_transpose(square);
        GK_UNROLL for (int l = 0; l < LANES; ++l) block->asked[d + l][v] = square[l];
      }
    }

  for (i64 first = 0; first < $keys; first += KEYS) {
    const i64 last = gk_least($keys, first + KEYS);
    for (i64 key = first; key < last; ++key) {
      vf32 squares = {0};
      for (i64 d = 0; d < DEPTH; d += LANES) {
        const vf32 x = *(vf32*)(memory->keys[key - first] + d) = load(k + key * $k_stride, DEPTH, d);
        squares += x * x;
      }
      for (i64 d = 0; d < WIDTH; d += LANES) {
        const vf32 x = *(vf32*)(memory->values[key - first] + d) = load(values + key * $values_stride, WIDTH, d);
        squares += x * 0;
      }
      key_squares += squares;
    }
    const f32 bound = $may_skip ? __builtin_fabsf($scale) * gk_sqrt_f32(gk_splat(f32, gk_sum_of_lanes(asked_squares) * gk_sum_of_lanes(key_squares)))[0] : 0;
    for (i64 top = begin; top < end; top += QUERIES) attend($arguments, head, top, first, last, memory, BLOCK_OF(top), bound);
  }

  for (i64 top = begin; top < end; top += LANES) {
    const Block* const block = BLOCK_OF(top);
    const int v = (top - begin) / LANES % VECTORS;
    const vi32 is_void = $keys == 0 ? ~(vi32){0} : $zero_nan ? ~(block->total[v] > 0.0f) : (vi32){0};
    const vf32 share = 1.0f / block->total[v];
    for (i64 column = 0; column < WIDTH; column += LANES) {
      const int active = WIDTH % LANES == 0 ? LANES : gk_least(LANES, WIDTH - column);
      vf32 square[LANES];
      GK_UNROLL for (int l = 0; l < LANES; ++l) square[l] = gk_select(is_void, (vf32){0}, block->sums[column + l][v] * share);
      gk_transpose(square);
      GK_ROLLED for (i64 query = top; query < gk_least(end, top + LANES); ++query) {
        $epilogue
      }
    }
  }
}
