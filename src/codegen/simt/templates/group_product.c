// Matmul, and convolution as one. A group computes a tile of the result. It takes the depth in
// stages: it copies a stage of both operands to local memory, and then multiplies the parts of the
// tile, each in registers. How the items share that work follows this text.
enum {
  ROWS = $part_rows,  // Of a part.
  VECTORS = $part_vectors,
  DOWN = $down,  // The parts in a tile.
  ACROSS = $across,
  HEIGHT = DOWN * ROWS,
  WIDTH = ACROSS * VECTORS * RUN,
  STAGE = $stage,
  // An operand is read in runs along the axis on which it lies in memory.
  LEFT_IS_DEEP = $left_is_deep,
  RIGHT_IS_DEEP = $right_is_deep,
  LEFT_LINE = (LEFT_IS_DEEP ? STAGE : HEIGHT) / RUN,  // The runs in a line of a stage.
  RIGHT_LINE = (RIGHT_IS_DEEP ? STAGE : WIDTH) / RUN
};
typedef struct Shared Shared;
typedef struct {
  i64 batch, top, start;
} Tile;

#define EACH_TOTAL GK_UNROLL for (int r = 0; r < ROWS; ++r) GK_UNROLL for (int v = 0; v < VECTORS; ++v)

GK_INLINE Tile own_tile($parameters) {
  const i64 bands = ($rows + HEIGHT - 1) / HEIGHT, panels = ($columns + WIDTH - 1) / WIDTH;
  const Tile tile = {gk_group() / bands / panels, gk_group() % bands * HEIGHT, gk_group() / bands % panels * WIDTH};
  return tile;
}

// Each gives run `i` of the stage that begins at the depth `first`, with zeros past the ends.
GK_INLINE Floats fetch_left($parameters, Tile tile, i64 first, int i) {
  const i64 batch = tile.batch, line = (LEFT_IS_DEEP ? tile.top : first) + i / LEFT_LINE;
  const i64 run = (LEFT_IS_DEEP ? first : tile.top) / RUN + i % LEFT_LINE;
  Floats x;
  gk_clear(x);
  if ((LEFT_IS_DEEP ? line : run * RUN) < $rows && (LEFT_IS_DEEP ? run * RUN : line) < $depth) {
    $fetch_left
  }
  return x;
}
GK_INLINE Floats fetch_right($parameters, Tile tile, i64 first, int i) {
  const i64 batch = tile.batch, line = (RIGHT_IS_DEEP ? tile.start : first) + i / RIGHT_LINE;
  const i64 run = (RIGHT_IS_DEEP ? first : tile.start) / RUN + i % RIGHT_LINE;
  Floats x;
  gk_clear(x);
  if ((RIGHT_IS_DEEP ? line : run * RUN) < $columns && (RIGHT_IS_DEEP ? run * RUN : line) < $depth) {
    $fetch_right
  }
  return x;
}

// Stores a vector of the tile.
GK_INLINE void finish($parameters, Tile tile, int down, int vector, Floats sums) {
  const i64 batch = tile.batch, row = tile.top + down, run = tile.start / RUN + vector;
  if (row < $rows && run * RUN < $columns) {
    $epilogue
  }
}

