// Winograd's 3 x 3 convolution. A band of tiles is taken to SPAN x SPAN points, multiplied there by
// one panel of weights after another, and taken back. All of that stays in the worker's cache.
enum {
  TILE = $tile,
  SPAN = TILE + 2,
  POINTS = SPAN * SPAN,
  CHANNELS = $channels,
  FILTERS = $filters,
  ROWS = $tile_rows,
  VECTORS = $vectors,
  WIDTH = VECTORS * LANES,
  PANELS = (FILTERS + WIDTH - 1) / WIDTH,
  GROUPS = $groups,  // The panels are shared among so many tasks.
  BAND = $band,      // The most tiles in a task.
  DEPTH = (CHANNELS + LANES - 1) / LANES * LANES,
  PLANE = BAND * DEPTH + LANES,  // The odd length spreads the points over the cache's sets.
  FETCHES = $fetches
};
static const f32 A = $inner_point, B = $outer_point;
static const f32 to_taps[3][SPAN] = {$to_taps};
static f32 zeros[DEPTH];

GK_INLINE void to_points(vf32* d, const int s) {
  if (TILE == 2) {
    const vf32 d0 = d[0], d1 = d[s], d2 = d[2 * s];
    d[0] = d2 - d0, d[s] = d2 + d1, d[2 * s] = d2 - d1, d[3 * s] -= d1;
    return;
  }
  const vf32 d0 = d[0], d1 = d[s], d2 = d[2 * s], d3 = d[3 * s], d4 = d[4 * s];
  const vf32 even_a = d4 - B * B * d2, odd_a = d3 - B * B * d1;
  const vf32 even_b = d4 - A * A * d2, odd_b = d3 - A * A * d1;
  d[0] = d4 - (A * A + B * B) * d2 + A * A * B * B * d0;
  d[s] = even_a + A * odd_a, d[2 * s] = even_a - A * odd_a;
  d[3 * s] = even_b + B * odd_b, d[4 * s] = even_b - B * odd_b;
  d[5 * s] = d[5 * s] - (A * A + B * B) * d3 + A * A * B * B * d1;
}

GK_INLINE void to_pixels(vf32* y, const int t, const vf32* m, const int s) {
  const vf32 even_a = m[s] + m[2 * s], odd_a = m[s] - m[2 * s];
  if (TILE == 2) {
    y[0] = m[0] + even_a, y[t] = odd_a + m[3 * s];
    return;
  }
  const vf32 even_b = m[3 * s] + m[4 * s], odd_b = m[3 * s] - m[4 * s];
  y[0] = m[0] + even_a + even_b;
  y[t] = A * odd_a + B * odd_b;
  y[2 * t] = A * A * even_a + B * B * even_b;
  y[3 * t] = m[5 * s] + A * A * A * odd_a + B * B * B * odd_b;
}

#define PLACE(tile)                                                                 \
  const i64 image = (u64)(tile) / ($down * $across), place = (u64)(tile) % ($down * $across); \
  const i64 top = (u64)place / $across * TILE, left = (u64)place % $across * TILE

GK_INLINE void find_pixels($parameters, i64 tile, const f32** pixels) {
  PLACE(tile);
  for (i64 i = 0; i < SPAN; ++i)
    GK_UNROLL for (i64 j = 0; j < SPAN; ++j) {
      const i64 y = top + i - $above, x = left + j - $before;
      $find_pixel
    }
}

// The transforms would spread an infinity or a NaN over the tile, and could overflow themselves.
static __attribute__((noinline, cold)) void convolve_directly($parameters, i64 tile, const f32* weights, vf32* result) {
  const f32* pixels[POINTS];
  find_pixels($arguments, tile, pixels);
  __builtin_memset(result, 0, TILE * TILE * sizeof(vf32));
  for (i64 channel = 0; channel < CHANNELS; ++channel)
    GK_ROLLED for (int tap = 0; tap < 9; ++tap) {
      vf32 weight = {0}, size = {0};
      GK_ROLLED for (int point = 0; point < POINTS; ++point) {
        const f32 share = to_taps[tap / 3][point / SPAN] * to_taps[tap % 3][point % SPAN];
        if (share == 0) continue;
        const vf32 term = share * gk_load_f32(weights + (point * CHANNELS + channel) * WIDTH, LANES);
        weight += term, size += gk_abs_f32(term);
      }
      weight = gk_select(gk_abs_f32(weight) < size * 0x1p-23f, (vf32){0}, weight);  // It was 0.
      GK_ROLLED for (int p = 0; p < TILE * TILE; ++p)
        result[p] += weight * pixels[(p / TILE + tap / 3) * SPAN + p % TILE + tap % 3][channel];
    }
}

GK_INLINE void multiply(const int rows, vf32* sums, const f32* left, const f32* weights, const char* ahead, i64 pace) {
  vf32 total[ROWS][VECTORS] = {0};
  GK_ROLLED for (i64 k = 0; k < CHANNELS; ++k, weights += WIDTH, ahead += pace) {
    GK_UNROLL for (int line = 0; line < FETCHES; ++line) gk_prefetch(ahead + 64 * line);
    vf32 right[VECTORS];
    GK_UNROLL for (int v = 0; v < VECTORS; ++v) right[v] = gk_load_f32(weights + v * LANES, LANES);
    GK_UNROLL for (int r = 0; r < rows; ++r) {
      const vf32 element = gk_splat(f32, left[r * DEPTH + k]);
      GK_UNROLL for (int v = 0; v < VECTORS; ++v) total[r][v] += element * right[v];
    }
  }
  GK_UNROLL for (int r = 0; r < rows; ++r)
    GK_UNROLL for (int v = 0; v < VECTORS; ++v) sums[(r * (POINTS + 1)) * VECTORS + v] = total[r][v];
}

// A task is one band of the tiles, for one group of the panels.
GK_INLINE void run($parameters) {
  const i64 bands = tasks / GROUPS, band = task / GROUPS, group = task % GROUPS;
  const i64 first = band * $tiles / bands, count = (band + 1) * $tiles / bands - first;
  if (count == 0) return;
  vf32* const sums = scratch;
  f32* const points = (f32*)(sums + BAND * (POINTS + 1) * VECTORS);

  for (i64 i = 0; i < count; ++i) {
    const f32* pixels[POINTS];
    find_pixels($arguments, first + i, pixels);
    for (i64 channel = 0; channel < CHANNELS; channel += LANES) {
      const int active = CHANNELS % LANES == 0 ? LANES : gk_least(LANES, CHANNELS - channel);
      vf32 d[POINTS];
      GK_UNROLL for (int y = 0; y < SPAN; ++y) {
        GK_UNROLL for (int x = 0; x < SPAN; ++x) d[y * SPAN + x] = gk_load_f32(pixels[y * SPAN + x] + channel, active);
        to_points(d + y * SPAN, 1);
      }
      GK_UNROLL for (int x = 0; x < SPAN; ++x) {
        to_points(d + x, SPAN);
        GK_UNROLL for (int y = 0; y < SPAN; ++y)
          gk_store_f32(points + (y * SPAN + x) * PLANE + i * DEPTH + channel, d[y * SPAN + x], LANES);
      }
    }
  }

  const i64 passes = (count + ROWS - 1) / ROWS;
  const i64 pace = gk_least(64 * FETCHES, (WIDTH * sizeof(f32) + passes - 1) / passes);
  for (i64 panel = group * PANELS / GROUPS; panel < (group + 1) * PANELS / GROUPS; ++panel) {
    const f32* const weights = $weights + panel * POINTS * CHANNELS * WIDTH;
    for (i64 point = 0; point < POINTS; ++point) {
      const f32* const right = weights + point * CHANNELS * WIDTH;
      const char* ahead = (const char*)(right + CHANNELS * WIDTH);
      for (i64 pass = 0, i = 0, rows; pass < passes; ++pass, i += rows, ahead += CHANNELS * pace) {
        rows = (pass + 1) * count / passes - i;
#define PASS(n) multiply(n, sums + (i * (POINTS + 1) + point) * VECTORS, points + point * PLANE + i * DEPTH, right, ahead, pace)
        $pass
      }
    }

    for (i64 i = 0; i < count; ++i) {
      PLACE(first + i);
      for (i64 v = 0, column = panel * WIDTH; v < VECTORS && column < FILTERS; ++v, column += LANES) {
        const int active = FILTERS % LANES == 0 ? LANES : gk_least(LANES, FILTERS - column);
        const vf32* const m = sums + i * (POINTS + 1) * VECTORS + v;
        vf32 half[SPAN * TILE], result[TILE * TILE];
        GK_UNROLL for (int y = 0; y < SPAN; ++y) to_pixels(half + y * TILE, 1, m + y * SPAN * VECTORS, VECTORS);
        GK_UNROLL for (int x = 0; x < TILE; ++x) to_pixels(result + x, TILE, half + x, TILE);
        // Every point has a part in one of the corners.
        const vf32 check = (result[0] + result[TILE - 1]) + (result[TILE * (TILE - 1)] + result[TILE * TILE - 1]);
        if (gk_any(check - check != 0.0f)) convolve_directly($arguments, first + i, weights + v * LANES, result);
        for (i64 y = top; y < top + TILE && y < $height; ++y)
          $unroll for (i64 dx = 0; dx < TILE; ++dx) {
            const i64 x = left + dx;
            if ($width % TILE != 0 && x >= $width) break;
            $epilogue
          }
      }
    }
  }
}
