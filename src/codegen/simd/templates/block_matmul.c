// A matmul in small integers. Each lane is a column, and takes four products at a time. After each
// block of the depth, a tile's whole sums are scaled and added to its totals.
enum {
  ROWS = $tile_rows,
  VECTORS = $vectors,
  WIDTH = VECTORS * LANES,
  BITS = $bits,  // Also the words of a block.
  BLOCKS = $blocks
};

// Without an instruction for bytes, they are taken as two nibbles, whose sums cannot saturate.
#ifdef gk_add_quads
enum { PLANES = 1 };
#define START(offset) gk_splat(i32, offset)
#define ADD(sums, weights, quad) sums[0] = gk_add_quads(sums[0], weights, quad)
#define WHOLE(sums, offset) sums[0]
#else
enum { PLANES = BITS / 4 };
#define START(offset) (vi32){0}
#define ADD(sums, weights, quad) \
  GK_UNROLL for (int p = 0; p < PLANES; ++p) sums[p] = gk_add_nibble_quads(sums[p], PLANES == 1 ? weights : NIBBLES(weights, p), quad)
#define WHOLE(sums, offset) \
  gk_add_pairs(PLANES == 1 ? gk_splat(i32, offset) : gk_add_pairs(gk_splat(i32, offset), sums[PLANES - 1], gk_splat(i32, 0x100010)), sums[0], gk_splat(i32, 0x10001))
#endif
#define NIBBLES(words, half) ((words) >> 4 * (half) & 0x0f0f0f0f)
#define EACH_SUM GK_UNROLL for (int r = 0; r < rows; ++r) GK_UNROLL for (int v = 0; v < VECTORS; ++v)

GK_INLINE void multiply($parameters, const int rows, i64 top, i64 panel, vf32 (*results)[VECTORS]) {
  const i8* const numbers = $numbers + top * BLOCKS * 32;
  const f32* const scales = $scales + top * BLOCKS;
  const i32* const offsets = $offsets + top * BLOCKS;
  const i32* words = $words + panel * BLOCKS * BITS * WIDTH;
  const u16* weight_scales = $weight_scales + panel * BLOCKS * WIDTH;

  vf32 totals[ROWS][VECTORS];
  EACH_SUM totals[r][v] = (vf32){0};
  GK_ROLLED for (i64 block = 0; block < BLOCKS; ++block, words += BITS * WIDTH, weight_scales += WIDTH) {
    vi32 sums[ROWS][VECTORS][PLANES];
    EACH_SUM GK_UNROLL for (int p = 0; p < PLANES; ++p) sums[r][v][p] = START(offsets[r * BLOCKS + block]);
    if (rows < ROWS) GK_UNROLL for (int line = 0; line < BITS * WIDTH * 4; line += 64) gk_stream((const char*)words + line);
    GK_UNROLL for (int quad = 0; quad < 8; ++quad) {
      vi32 weights[VECTORS];
      GK_UNROLL for (int v = 0; v < VECTORS; ++v) {
        weights[v] = gk_load_i32(words + quad * BITS / 8 * WIDTH + v * LANES, LANES);
        if (BITS == 4) weights[v] = NIBBLES(weights[v], quad % 2);
      }
      EACH_SUM ADD(sums[r][v], weights[v], gk_splat(i32, gk_read(i32, numbers + (r * BLOCKS + block) * 32 + quad * 4)));
    }
    vf32 by_column[VECTORS];
    GK_UNROLL for (int v = 0; v < VECTORS; ++v) by_column[v] = gk_from_f16(gk_load_u16(weight_scales + v * LANES, LANES));
    EACH_SUM totals[r][v] += gk_convert(f32, WHOLE(sums[r][v], offsets[r * BLOCKS + block])) * (by_column[v] * scales[r * BLOCKS + block]);
  }
  EACH_SUM results[r][v] = totals[r][v];
}

// A task is some panels, for one band of the rows.
GK_INLINE void run($parameters) {
  const i64 bands = tasks / $groups, band = task / $groups, group = task % $groups, tiles = ($rows + ROWS - 1) / ROWS;
  const i64 begin = band * tiles / bands * ROWS, end = gk_least($rows, (band + 1) * tiles / bands * ROWS);
  for (i64 panel = group * $panels / $groups; panel < (group + 1) * $panels / $groups; ++panel)
    for (i64 top = begin, rows; top < end; top += rows) {
      vf32 results[ROWS][VECTORS];
#define TILE(n) multiply($arguments, rows = n, top, panel, results)
      $tile
      for (i64 row = top; row < top + rows; ++row)
        GK_UNROLL for (int v = 0; v < VECTORS; ++v) {
          const i64 column = panel * WIDTH + v * LANES;
          const int active = $columns % WIDTH == 0 ? LANES : gk_least(LANES, $columns - column);
          if (active <= 0) break;
          $epilogue
        }
    }
}
