// One item takes all the parts in turn. What a part reads lies in order, for the cache.
struct Shared {
  Floats right[ACROSS][STAGE][VECTORS];
  f32 left[HEIGHT][STAGE];
};
#define RIGHT(k, vector) shared->right[(vector) / VECTORS][k][(vector) % VECTORS]

GK_INLINE void copy_stage($parameters, Tile tile, i64 first) {
  // Rows past these belong to parts that are skipped.
  const int height = gk_least(HEIGHT, ($rows - tile.top + ROWS - 1) / ROWS * ROWS);
  for (int i = 0; i < (LEFT_IS_DEEP ? height : HEIGHT) * STAGE / RUN; ++i) {
    const int line = i / LEFT_LINE, run = i % LEFT_LINE;
    const Floats x = fetch_left($arguments, tile, first, i);
    GK_UNROLL for (int l = 0; l < RUN; ++l) shared->left[LEFT_IS_DEEP ? line : run * RUN + l][LEFT_IS_DEEP ? run * RUN + l : line] = x.lane[l];
  }
  for (int i = 0; i < STAGE * WIDTH / RUN; ++i) {
    const int line = i / RIGHT_LINE, run = i % RIGHT_LINE;
    const Floats x = fetch_right($arguments, tile, first, i);
    if (RIGHT_IS_DEEP) {
      GK_UNROLL for (int l = 0; l < RUN; ++l) RIGHT(run * RUN + l, line / RUN).lane[line % RUN] = x.lane[l];
    } else {
      RIGHT(line, run) = x;
    }
  }
}

#define EACH_PART                                                                                       \
  GK_ROLLED for (int across = 0; across < ACROSS && tile.start + across * VECTORS * RUN < $columns; ++across) \
  GK_ROLLED for (int down = 0; down < DOWN && tile.top + down * ROWS < $rows; ++down)

GK_INLINE void run($parameters) {
  const Tile tile = own_tile($arguments);
  Floats sums[ACROSS][DOWN][ROWS][VECTORS];
  EACH_PART EACH_TOTAL gk_clear(sums[across][down][r][v]);

  GK_ROLLED for (i64 first = 0; first < $depth; first += STAGE) {
    copy_stage($arguments, tile, first);
    EACH_PART {
      Floats total[ROWS][VECTORS];
      EACH_TOTAL total[r][v] = sums[across][down][r][v];
      GK_ROLLED for (int k = 0; k < gk_least(STAGE, $depth - first); ++k) {
        Floats right[VECTORS];
        GK_UNROLL for (int v = 0; v < VECTORS; ++v) right[v] = shared->right[across][k][v];
        EACH_TOTAL gk_add_scaled(total[r][v], shared->left[down * ROWS + r][k], right[v]);
      }
      EACH_TOTAL sums[across][down][r][v] = total[r][v];
    }
  }

  EACH_PART
    GK_ROLLED for (int r = 0; r < ROWS; ++r)
      GK_ROLLED for (int v = 0; v < VECTORS; ++v) finish($arguments, tile, down * ROWS + r, across * VECTORS + v, sums[across][down][r][v]);
}
