// Matmul, and convolution as one. A group computes a tile of the result. It takes the depth in
// stages: the items copy a stage of both operands to local memory, and then each multiplies its
// parts of the tile, in registers.
enum {
  ROWS = $part_rows,  // Of a part.
  VECTORS = $part_vectors,
  DOWN = $down,  // The parts in a tile.
  ACROSS = $across,
  TURNS = DOWN * ACROSS / ITEMS,
  HEIGHT = DOWN * ROWS,
  WIDTH = ACROSS * VECTORS * RUN,
  STAGE = $stage
};

typedef struct {
#if ITEMS > 1
  // Neighbouring items read neighbouring banks, and an item reads its rows as vectors.
  Floats right[STAGE][VECTORS][ACROSS];
  f32 left[STAGE][HEIGHT + RUN];
#define LEFT(row, k) shared->left[k][row]
#define RIGHT(k, across, v) shared->right[k][v][across]
#define VECTOR(across, v) ((v) * ACROSS + (across))
#define RIGHT_VECTOR(k, vector) RIGHT(k, (vector) % ACROSS, (vector) / ACROSS)
#define EACH_SUM GK_UNROLL
#else
  // What a part reads lies in order, for the cache.
  Floats right[ACROSS][STAGE][VECTORS];
  f32 left[HEIGHT][STAGE];
#define LEFT(row, k) shared->left[row][k]
#define RIGHT(k, across, v) shared->right[across][k][v]
#define VECTOR(across, v) ((across) * VECTORS + (v))
#define RIGHT_VECTOR(k, vector) RIGHT(k, (vector) / VECTORS, (vector) % VECTORS)
#define EACH_SUM GK_ROLLED
#endif
} Shared;

// Each gives a run along the axis on which its operand lies in memory, with zeros past the end.
GK_INLINE Floats fetch_left($parameters, i64 batch, i64 line, i64 run) {
  Floats x;
  gk_clear(x);
  $fetch_left
  return x;
}
GK_INLINE Floats fetch_right($parameters, i64 batch, i64 line, i64 run) {
  Floats x;
  gk_clear(x);
  $fetch_right
  return x;
}

GK_INLINE void copy_stage($parameters, i64 batch, i64 top, i64 start, i64 first) {
  // Rows past these belong to parts that are skipped.
  const int height = ITEMS > 1 ? HEIGHT : gk_least(HEIGHT, ($rows - top + ROWS - 1) / ROWS * ROWS);
  GK_SHARE(i, ($left_is_deep ? height : HEIGHT) * STAGE / RUN) {
    const int line = i / (($left_is_deep ? STAGE : HEIGHT) / RUN), run = i % (($left_is_deep ? STAGE : HEIGHT) / RUN);
    const i64 row = $left_is_deep ? top + line : top + run * RUN, k = $left_is_deep ? first + run * RUN : first + line;
    Floats x;
    gk_clear(x);
    if (row < $rows && k < $depth) x = fetch_left($arguments, batch, $left_is_deep ? row : k, ($left_is_deep ? first : top) / RUN + run);
    GK_UNROLL for (int l = 0; l < RUN; ++l) LEFT($left_is_deep ? line : run * RUN + l, $left_is_deep ? run * RUN + l : line) = x.lane[l];
  }
  GK_SHARE(i, STAGE * WIDTH / RUN) {
    const int line = i / (($right_is_deep ? STAGE : WIDTH) / RUN), run = i % (($right_is_deep ? STAGE : WIDTH) / RUN);
    const i64 column = $right_is_deep ? start + line : start + run * RUN, k = $right_is_deep ? first + run * RUN : first + line;
    Floats x;
    gk_clear(x);
    if (column < $columns && k < $depth) x = fetch_right($arguments, batch, $right_is_deep ? column : k, ($right_is_deep ? first : start) / RUN + run);
    if ($right_is_deep) {
      GK_UNROLL for (int l = 0; l < RUN; ++l) RIGHT_VECTOR(run * RUN + l, line / RUN).lane[line % RUN] = x.lane[l];
    } else {
      RIGHT_VECTOR(line, run) = x;
    }
  }
}

GK_INLINE void finish($parameters, i64 batch, i64 row, i64 run, Floats sums) {
  $epilogue
}

#define EACH_PART                                                     \
  for (int turn = 0; turn < TURNS; ++turn) {                          \
    const int part = ITEMS > 1 ? turn * ITEMS + gk_item() : turn;     \
    const int down = ITEMS > 1 ? part / ACROSS : part % DOWN;         \
    const int across = ITEMS > 1 ? part % ACROSS : part / DOWN;       \
    if (top + down * ROWS >= $rows || start + VECTOR(across, 0) * RUN >= $columns) continue;
#define END_OF_PART }
#define EACH_TOTAL GK_UNROLL for (int r = 0; r < ROWS; ++r) GK_UNROLL for (int v = 0; v < VECTORS; ++v)

GK_INLINE void run($parameters) {
  const i64 bands = ($rows + HEIGHT - 1) / HEIGHT, panels = ($columns + WIDTH - 1) / WIDTH;
  const i64 batch = gk_group() / bands / panels, top = gk_group() % bands * HEIGHT, start = gk_group() / bands % panels * WIDTH;
  Floats sums[TURNS][ROWS][VECTORS];
  EACH_SUM for (int turn = 0; turn < TURNS; ++turn) EACH_TOTAL gk_clear(sums[turn][r][v]);

  GK_ROLLED for (i64 first = 0; first < $depth; first += STAGE) {
    copy_stage($arguments, batch, top, start, first);
    gk_meet();
    EACH_SUM EACH_PART
      Floats total[ROWS][VECTORS];
      EACH_TOTAL total[r][v] = sums[turn][r][v];
      EACH_SUM for (int k = 0; k < (ITEMS > 1 ? STAGE : gk_least(STAGE, $depth - first)); ++k) {
        Floats right[VECTORS];
        GK_UNROLL for (int v = 0; v < VECTORS; ++v) right[v] = RIGHT(k, across, v);
        EACH_TOTAL gk_add_scaled(total[r][v], LEFT(down * ROWS + r, k), right[v]);
      }
      EACH_TOTAL sums[turn][r][v] = total[r][v];
    END_OF_PART
    gk_meet();
  }

  EACH_SUM EACH_PART
    EACH_SUM for (int r = 0; r < ROWS; ++r)
      EACH_SUM for (int v = 0; v < VECTORS; ++v) {
        const i64 row = top + down * ROWS + r, run = start / RUN + VECTOR(across, v);
        if (row < $rows && run * RUN < $columns) finish($arguments, batch, row, run, sums[turn][r][v]);
      }
  END_OF_PART
}
