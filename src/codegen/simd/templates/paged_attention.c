// Attention over a cache in blocks. A *row* is one head of one token. Neighbouring rows that read
// the same cached head of the same sequence share the work of fetching it. Keys lie in the lanes,
// so a lone token fills them too, and a row's result never depends on its neighbours.
enum {
  VECTORS = $vectors,
  KEYS = VECTORS * LANES,
  ROWS = $tile_rows,
  MOST_ROWS = $task_rows,
  SIZE = $size,
  PARTS = (SIZE + LANES - 1) / LANES  // The vectors of a head.
};

typedef struct {
  vf32 asked[PARTS], sums[PARTS], scores[VECTORS];
  vf32 highest, total;  // The first is the same in each lane; the second is yet to be summed.
  i64 token, head, length;
} Row;

typedef struct {
  vf32 keys[PARTS * LANES][VECTORS], values[KEYS][PARTS];
  Row rows[MOST_ROWS];
} Memory;
_Static_assert(sizeof(Memory) <= $scratch_bytes, "the scratch is too small");

#define ACTIVE(part) (SIZE % LANES == 0 ? LANES : gk_least(LANES, SIZE - (part) * LANES))

GK_INLINE i64 length_of($parameters, i64 token) {
  $length
}
GK_INLINE i64 entry_of($parameters, i64 token, i64 entry) {
  $entry
}
GK_INLINE i64 block_of($parameters, i64 token, i64 entry) {
  $block
}
GK_INLINE vf32 query_at($parameters, i64 token, i64 head, i64 column, int active) {
  $query
}
GK_INLINE vf32 bias_at($parameters, i64 token, i64 head, i64 key, int active) {
  $bias
}
GK_INLINE vf32 key_at($parameters, i64 place, int part) {
  $key
}
GK_INLINE vf32 value_at($parameters, i64 place, int part) {
  $value
}

GK_INLINE vf32 highest_lane(vf32 x) {
  GK_UNROLL for (int step = 1; step < LANES; step *= 2) x = gk_larger(gk_each(f32, x[l ^ step]), x);
  return x;
}

// Adds left[k] * right[k] to the vectors at `to`, for k from `first` to `end`. Both `to` and `left`
// lie in a Row, and the same is done in the next ones.
GK_INLINE void tile(const int rows, const int vectors, vf32* to, int is_fresh, const f32* left, const vf32* right, int stride,
                    i64 first, i64 end) {
  enum { NEXT = sizeof(Row) / sizeof(vf32) };
  vf32 total[ROWS][VECTORS];
  GK_UNROLL for (int r = 0; r < rows; ++r)
    GK_UNROLL for (int v = 0; v < vectors; ++v) total[r][v] = is_fresh ? (vf32){0} : to[r * NEXT + v];
  GK_ROLLED for (i64 k = first; k < end; ++k)
    GK_UNROLL for (int r = 0; r < rows; ++r)
      GK_UNROLL for (int v = 0; v < vectors; ++v) total[r][v] += left[r * NEXT * LANES + k] * right[k * stride + v];
  GK_UNROLL for (int r = 0; r < rows; ++r)
    GK_UNROLL for (int v = 0; v < vectors; ++v) to[r * NEXT + v] = total[r][v];
}

GK_INLINE void add_values(const int rows, Row* row, const Memory* memory, i64 first, i64 end) {
#define ADD(vectors) tile(rows, vectors, row->sums + part, 0, (const f32*)row->scores, memory->values[0] + part, PARTS, first, end)
  int part = 0;
  GK_ROLLED for (; part + VECTORS <= PARTS; part += VECTORS) ADD(VECTORS);
  if (PARTS % VECTORS != 0) ADD(PARTS % VECTORS);
}

// Turns a row's scores into weights, and brings what it has summed so far to their scale.
GK_INLINE void weigh($parameters, Row* row, i64 first) {
  vf32 scores[VECTORS], peak = row->highest, added = {0};
  GK_UNROLL for (int v = 0; v < VECTORS; ++v) {
    const i64 key = first + v * LANES;
    const int active = gk_least(LANES, row->length - key);
    scores[v] = gk_splat(f32, -__builtin_inff());
    if (key < row->length) scores[v] = gk_first(active, row->scores[v] * $scale + bias_at($arguments, row->token, row->head, key, active), scores[v]);
    peak = gk_larger(scores[v], peak);
  }
  peak = highest_lane(peak);
  GK_UNROLL for (int v = 0; v < VECTORS; ++v) added += row->scores[v] = gk_weight_of(scores[v] - peak);
  const vf32 decay = gk_weight_of(row->highest - peak);
  for (int part = 0; part < PARTS; ++part) row->sums[part] *= decay;
  row->total = row->total * decay + added;
  row->highest = peak;
}

// Takes in the keys from `first` on, which `memory` holds.
GK_INLINE void attend($parameters, const int rows, Row* row, const Memory* memory, i64 first) {
  i64 common = KEYS, most = 0;
  for (int r = 0; r < rows; ++r) common = gk_least(common, row[r].length - first), most = -gk_least(-most, first - row[r].length);
  if (most == 0) return;
  if (common < 0) common = 0;
  tile(rows, VECTORS, row->scores, 1, (const f32*)row->asked, memory->keys[0], VECTORS, 0, SIZE);
  GK_ROLLED for (int r = 0; r < rows; ++r) weigh($arguments, row + r, first);
  add_values(rows, row, memory, 0, common);
  // A weight of 0 would not cancel a NaN past a row's length.
  GK_ROLLED for (int r = 0; rows > 1 && common < KEYS && r < rows; ++r)
    add_values(1, row + r, memory, common, gk_least(KEYS, row[r].length - first));
}

GK_INLINE void fetch($parameters, Memory* memory, i64 token, i64 cached_head, i64 first, i64 count) {
  i64 places[KEYS];
  for (i64 i = 0; i < count;) {
    const i64 entry = (u64)(first + i) / $block_rows, start = (block_of($arguments, token, entry) - entry) * $block_rows + first;
    for (; i < count && first + i < (entry + 1) * $block_rows; ++i) places[i] = ((start + i) * $cached_heads + cached_head) * SIZE;
  }
  for (i64 i = 0; i < count; ++i)
    for (int part = 0; part < PARTS; ++part) memory->values[i][part] = value_at($arguments, places[i], part);
  for (i64 i = count; i < KEYS; ++i) places[i] = places[0];
  GK_ROLLED for (int v = 0; v < VECTORS; ++v)
    GK_ROLLED for (int part = 0; part < PARTS; ++part) {
      vf32 square[LANES];
      GK_UNROLL for (int l = 0; l < LANES; ++l) square[l] = key_at($arguments, places[v * LANES + l], part);
      gk_transpose(square);
      GK_UNROLL for (int l = 0; l < LANES; ++l) memory->keys[part * LANES + l][v] = square[l];
    }
}

GK_INLINE int are_one_sequence($parameters, const Row* a, const Row* b) {
  const i64 length = a->token == b->token ? 0 : gk_least(a->length, b->length);
  for (i64 entry = 0; entry * $block_rows < length; ++entry)
    if (entry_of($arguments, a->token, entry) != entry_of($arguments, b->token, entry)) return 0;
  return 1;
}

// A task is a stretch of the rows, which are ordered by cached head, then by token.
GK_INLINE void run($parameters) {
  Memory* const memory = scratch;
  const i64 per_head = $tokens * $group, all = per_head * $cached_heads, end = (task + 1) * all / tasks;
  for (i64 begin = task * all / tasks, count; begin < end; begin += count) {
    const i64 cached_head = begin / per_head;
    const Row* longest = memory->rows;
    for (count = 0; begin + count < gk_least(end, (cached_head + 1) * per_head); ++count) {
      Row* const row = memory->rows + count;
      row->token = (begin + count - cached_head * per_head) / $group;
      row->head = cached_head * $group + (begin + count) % $group;
      row->length = gk_least(length_of($arguments, row->token), $positions);
      if (row->length < 0) row->length = 0;
      if (!are_one_sequence($arguments, row, longest)) break;
      if (row->length >= longest->length) longest = row;
      row->highest = gk_splat(f32, -__FLT_MAX__), row->total = (vf32){0};
      for (int part = 0; part < PARTS; ++part)
        row->asked[part] = query_at($arguments, row->token, row->head, part * LANES, ACTIVE(part)), row->sums[part] = (vf32){0};
    }

    for (i64 first = 0; first < longest->length; first += KEYS) {
      fetch($arguments, memory, longest->token, cached_head, first, gk_least(KEYS, longest->length - first));
      i64 r = 0;
      GK_ROLLED for (; r + ROWS <= count; r += ROWS) attend($arguments, ROWS, memory->rows + r, memory, first);
      GK_ROLLED for (; ROWS > 3 && r + 3 <= count; r += 3) attend($arguments, 3, memory->rows + r, memory, first);
      GK_ROLLED for (; r < count; ++r) attend($arguments, 1, memory->rows + r, memory, first);
    }

    for (const Row* row = memory->rows; row < memory->rows + count; ++row) {
      const i64 token = row->token, head = row->head;
      const f32 share = row->length > 0 ? 1 / gk_sum_of_lanes(row->total) : 0;
      for (int part = 0; part < PARTS; ++part) {
        const i64 column = part * LANES;
        const int active = ACTIVE(part);
        $epilogue
      }
    }
  }
}
