// The gradient of a convolution's weights: a product whose depth is the pixels. Both operands have
// their channels last, so both are packed here, a chunk of pixels at a time. A task is a slab of the
// channels, with all their taps, for some panels of the filters.
enum {
  ROWS = $tile_rows,
  VECTORS = $vectors,
  WIDTH = VECTORS * LANES,
  PANELS = $panels,
  TAPS = $taps,
  SLAB = $slab,
  CHANNELS = $channels,
  FILTERS = $filters,
  JOINED = $joined,  // So many taps lie next to each other in memory, with all their channels.
  RUN = JOINED * SLAB,
  STRIPS = (RUN + LANES - 1) / LANES,  // Of a run.
  RUNS = TAPS / JOINED,
  CHUNK = $chunk,
  GROUPS = (FILTERS + PANELS * WIDTH - 1) / (PANELS * WIDTH)
};
typedef vf32 Row[VECTORS];

typedef struct {
  Row sums[PANELS][RUNS * STRIPS * LANES], right[CHUNK];
  vf32 left[RUNS * STRIPS][CHUNK + 1];  // The odd length spreads them over the cache's sets.
} Memory;
_Static_assert(sizeof(Memory) <= $scratch_bytes, "the scratch is too small");

// Null in the padding.
GK_INLINE const f32* seen($parameters, i64 pixel, i64 tap) {
  $find_seen
}

GK_INLINE const f32* given($parameters, i64 pixel) {
  $find_given
}

GK_INLINE int lanes_of(i64 at, i64 end) { return at >= end ? 0 : gk_least(LANES, end - at); }

GK_INLINE void pack_seen($parameters, Memory* memory, i64 pixel, i64 k, i64 channel, i64 channels) {
  $unroll for (i64 run = 0; run < RUNS; ++run) {
    const f32* from = seen($arguments, pixel, run * JOINED);
    f32 mended[RUN];
    if (JOINED > 1 && !(from && seen($arguments, pixel, run * JOINED + JOINED - 1))) {
      GK_ROLLED for (u64 i = 0; i < RUN; ++i) mended[i] = (from = seen($arguments, pixel, run * JOINED + i / SLAB)) ? from[i % SLAB] : 0;
      from = mended;
    }
    GK_UNROLL for (i64 s = 0; s < STRIPS; ++s)
      memory->left[run * STRIPS + s][k] = from ? gk_load_f32(from + channel + s * LANES, lanes_of(s * LANES, JOINED * channels)) : (vf32){0};
  }
}

// Each tile may fetch one column of the cache lines that will be packed next.
typedef struct {
  const f32 *given, *seen;
  int tiles;
} Ahead;

GK_INLINE void tile(const int rows, Row* sums, const f32* left, const Row* right, i64 depth, Ahead* next) {
  const i64 at = next->tiles / 2 * 16;
  const int takes_given = next->tiles % 2 == 0 && at < WIDTH, takes_seen = next->tiles % 2 == 1 && next->seen && at < SLAB;
  const f32* ahead = takes_given ? next->given + at : takes_seen ? next->seen + at : left;
  const i64 pace = takes_given ? FILTERS : takes_seen ? $seen_pace : 0;
  ++next->tiles;

  Row total[ROWS];
  GK_UNROLL for (int r = 0; r < rows; ++r)
    GK_UNROLL for (int v = 0; v < VECTORS; ++v) total[r][v] = sums[r][v];
  GK_ROLLED for (i64 k = 0; k < depth; ++k, ahead += pace) {
    gk_prefetch(ahead);
    GK_UNROLL for (int r = 0; r < rows; ++r)
      GK_UNROLL for (int v = 0; v < VECTORS; ++v) total[r][v] += left[k * LANES + r] * right[k][v];
  }
  GK_UNROLL for (int r = 0; r < rows; ++r)
    GK_UNROLL for (int v = 0; v < VECTORS; ++v) sums[r][v] = total[r][v];
}

// Cuts the rows into tiles that differ by one at most.
GK_INLINE void strip(const int rows, Row* sums, const f32* left, const Row* right, i64 depth, Ahead* next) {
  const int tiles = (rows + ROWS - 1) / ROWS, height = rows / tiles;
  int r = 0;
  GK_ROLLED for (; r < rows % tiles * (height + 1); r += height + 1) tile(height + 1, sums + r, left + r, right, depth, next);
  GK_ROLLED for (; r < rows; r += height) tile(height, sums + r, left + r, right, depth, next);
}

GK_INLINE void run($parameters) {
  Memory* const memory = scratch;
  const i64 channel = task / GROUPS * SLAB, first_filter = task % GROUPS * PANELS * WIDTH;
  const i64 channels = CHANNELS % SLAB == 0 ? SLAB : gk_least(SLAB, CHANNELS - channel);
  const i64 panels = gk_least(PANELS, (FILTERS - first_filter + WIDTH - 1) / WIDTH);
  __builtin_memset(memory->sums, 0, sizeof memory->sums);

  for (i64 start = 0; start < $pixels; start += CHUNK) {
    const i64 depth = gk_least(CHUNK, $pixels - start), later = gk_least(start + CHUNK, $pixels - 1);
    for (i64 k = 0; k < depth; ++k) pack_seen($arguments, memory, start + k, k, channel, channels);
    const f32* const seen_later = seen($arguments, later, TAPS - 1) ?: seen($arguments, later, TAPS / 2);

    for (i64 panel = 0; panel < panels; ++panel) {
      const i64 filter = first_filter + panel * WIDTH;
      for (i64 k = 0; k < depth; ++k) {
        const f32* const from = given($arguments, start + k) + filter;
        GK_UNROLL for (int v = 0; v < VECTORS; ++v)
          memory->right[k][v] = gk_load_f32(from + v * LANES, FILTERS % WIDTH == 0 ? LANES : lanes_of(filter + v * LANES, FILTERS));
      }
      Ahead next = {given($arguments, start) + filter + WIDTH};
      if (panel + 1 == panels) next = (Ahead){given($arguments, later) + first_filter, seen_later ? seen_later + channel : 0};
#define STRIP(rows) strip(rows, memory->sums[panel] + s * LANES, (const f32*)memory->left[s], memory->right, depth, &next)
      GK_ROLLED for (i64 s = 0; s < RUNS * STRIPS; ++s) RUN % LANES != 0 && s % STRIPS == STRIPS - 1 ? STRIP(RUN % LANES) : STRIP(LANES);
    }
  }

  for (i64 top = 0; top < gk_least(PANELS * WIDTH, FILTERS - first_filter); top += LANES)
    for (i64 j = 0; j < channels * TAPS; j += LANES) {
      const int active = gk_least(LANES, channels * TAPS - j);
      vf32 square[LANES];
      GK_ROLLED for (int l = 0; l < LANES; ++l) {
        const u64 place = j + gk_least(l, active - 1), tap = place % TAPS;
        square[l] = memory->sums[top / WIDTH][tap / JOINED * STRIPS * LANES + tap % JOINED * SLAB + place / TAPS][top % WIDTH / LANES];
      }
      gk_transpose(square);
      GK_ROLLED for (i64 row = 0; row < lanes_of(first_filter + top, FILTERS); ++row) {
        const i64 filter = first_filter + top + row, column = channel * TAPS + j;
        $epilogue
      }
    }
}
