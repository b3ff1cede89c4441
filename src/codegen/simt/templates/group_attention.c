// Attention that holds the scores of one block of keys at a time, in local memory. A group takes a
// block of the queries of one head. Queries lie in the lanes, so softmax needs no sum across items.
enum {
  VECTORS = $vectors,
  QUERIES = VECTORS * RUN,
  KEYS = $block,
  DEPTH = $depth,
  WIDTH = $width,
  ROWS = $part_rows,  // Of the part of a product that an item holds in registers.
  SPAN = ITEMS > 1 || VECTORS == 1 ? 1 : 2,  // Its vectors.
  WIDE = (WIDTH + ROWS - 1) / ROWS * ROWS,
  PITCH = (DEPTH > WIDE ? DEPTH : WIDE) | 1,  // Odd, so that rows start in different banks.
  LANES = ITEMS > 1 ? 1 : RUN                 // The queries whose softmax an item takes at once.
};

typedef struct {
  Floats asked[DEPTH][VECTORS], sums[WIDE][VECTORS], scores[KEYS][VECTORS];
  f32 rows[KEYS][PITCH];  // The keys of a block, and then its values.
  f32 highest[QUERIES], total[QUERIES], decay[QUERIES];
} Shared;
#define AT(vectors, query) (vectors)[(query) / RUN].lane[(query) % RUN]

GK_INLINE i64 count_keys($parameters, i64 head) {
  $keys
}
GK_INLINE f32 query_at($parameters, i64 head, i64 query, i64 d) {
  $query
}
GK_INLINE f32 key_at($parameters, i64 head, i64 key, i64 d) {
  $key
}
GK_INLINE f32 value_at($parameters, i64 head, i64 key, i64 column) {
  $value
}
GK_INLINE f32 masked($parameters, i64 head, i64 query, i64 key, f32 score) {
  $mask
}
GK_INLINE void finish($parameters, i64 head, i64 query, i64 column, f32 mixed) {
  $epilogue
}

// Visits a [rows, columns] array so that neighbouring items read neighbouring elements.
#if ITEMS > 1
#define EACH_CELL(row, rows, column, columns) \
  GK_SHARE(cell, (rows) * (columns)) for (int row = cell / (columns), column = cell % (columns), once = 1; once; once = 0)
#else
#define EACH_CELL(row, rows, column, columns) for (int row = 0; row < (rows); ++row) for (int column = 0; column < (columns); ++column)
#endif
#define EACH_TOTAL GK_UNROLL for (int r = 0; r < ROWS; ++r) GK_UNROLL for (int v = 0; v < SPAN; ++v)
#define EACH_LANE GK_UNROLL for (int l = 0; l < LANES; ++l)

GK_INLINE void score(GK_LOCAL Shared* shared, int count) {
  EACH_CELL(part, (count + ROWS - 1) / ROWS, span, VECTORS / SPAN) {
    Floats total[ROWS][SPAN];
    EACH_TOTAL gk_clear(total[r][v]);
    for (int d = 0; d < DEPTH; ++d) EACH_TOTAL gk_add_scaled(total[r][v], shared->rows[part * ROWS + r][d], shared->asked[d][span * SPAN + v]);
    EACH_TOTAL shared->scores[part * ROWS + r][span * SPAN + v] = total[r][v];
  }
}

// Turns the scores into weights, relative to the highest so far.
GK_INLINE void weigh(GK_LOCAL Shared* shared, int count) {
  GK_SHARE(own, QUERIES / LANES) {
    f32 peak[LANES], added[LANES];
#define SCORE AT(shared->scores[key], own * LANES + l)
    EACH_LANE peak[l] = shared->highest[own * LANES + l], added[l] = 0;
    for (int key = 0; key < count; ++key) EACH_LANE peak[l] = SCORE > peak[l] ? SCORE : peak[l];
    for (int key = 0; key < count; ++key) EACH_LANE added[l] += SCORE = gk_weight_of(SCORE - peak[l]);
    EACH_LANE {
      const int query = own * LANES + l;
      shared->decay[query] = gk_weight_of(shared->highest[query] - peak[l]);
      shared->total[query] = shared->total[query] * shared->decay[query] + added[l];
      shared->highest[query] = peak[l];
    }
  }
}

GK_INLINE void mix(GK_LOCAL Shared* shared, int count) {
  EACH_CELL(part, WIDE / ROWS, span, VECTORS / SPAN) {
    Floats total[ROWS][SPAN];
    EACH_TOTAL GK_UNROLL for (int l = 0; l < RUN; ++l)
      total[r][v].lane[l] = shared->sums[part * ROWS + r][span * SPAN + v].lane[l] * shared->decay[(span * SPAN + v) * RUN + l];
    for (int key = 0; key < count; ++key) EACH_TOTAL gk_add_scaled(total[r][v], shared->rows[key][part * ROWS + r], shared->scores[key][span * SPAN + v]);
    EACH_TOTAL shared->sums[part * ROWS + r][span * SPAN + v] = total[r][v];
  }
}

GK_INLINE void run($parameters) {
  const i64 blocks = ($queries + QUERIES - 1) / QUERIES, head = gk_group() / blocks, top = gk_group() % blocks * QUERIES;
  const i64 keys = count_keys($arguments, head);
  const int queries = gk_least(QUERIES, $queries - top);
  EACH_CELL(query, QUERIES, d, DEPTH) AT(shared->asked[d], query) = query < queries ? query_at($arguments, head, top + query, d) : 0;
  EACH_CELL(column, WIDE, query, QUERIES) AT(shared->sums[column], query) = 0;
  GK_SHARE(query, QUERIES) shared->highest[query] = -0x1.fffffep127f, shared->total[query] = 0;

  GK_ROLLED for (i64 first = 0; first < keys; first += KEYS) {
    const int count = gk_least(KEYS, keys - first);
    EACH_CELL(key, (count + ROWS - 1) / ROWS * ROWS, d, DEPTH) shared->rows[key][d] = key < count ? key_at($arguments, head, first + key, d) : 0;
    gk_meet();
    score(shared, count);
    gk_meet();
    EACH_CELL(query, queries, key, count) AT(shared->scores[key], query) = masked($arguments, head, top + query, first + key, AT(shared->scores[key], query));
    EACH_CELL(key, count, column, WIDE) shared->rows[key][column] = column < WIDTH ? value_at($arguments, head, first + key, column) : 0;
    gk_meet();
    weigh(shared, count);
    gk_meet();
    mix(shared, count);
    gk_meet();
  }

  gk_meet();
  EACH_CELL(query, queries, column, WIDTH) {
    const f32 total = shared->total[query];
    const int is_void = keys <= 0 || ($zero_nan && !(total > 0));
    finish($arguments, head, top + query, column, is_void ? 0 : AT(shared->sums[column], query) / total);
  }
}
