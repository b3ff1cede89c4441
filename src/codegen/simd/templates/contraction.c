// Matmul, and convolution as a matmul whose rows are pixels. The right operand lies in panels of
// WIDTH columns. A tile of ROWS x VECTORS sums stays in registers, while the left operand is read
// in place, an element at a time.
typedef $T T;
typedef v$R V;
#define WIDENED(stored) $widened
enum {
  ROWS = $tile_rows,
  VECTORS = $vectors,
  WIDTH = $width,
  HAS_HALVES = sizeof(T) < sizeof($R),
  AXES = $axes,  // Of the image that the rows are the pixels of, if they have windows.
  CHUNK = $chunk,  // Each tap's depth is cut into chunks of at most this many,
  STAGE = $stage   // and so many chunks of a panel are used by every row before the next.
};

static T outside[$padding] = {[0 ... $padding - 1] = (T)$fill};

GK_INLINE V add_product(V total, V a, V b) { return $add_product; }

// Adds the products of chunks `first` to `last` to the sums of `rows` rows. `next` is the pixel
// of the first, and is moved past the last.
GK_INLINE void multiply($parameters, const int rows, i64 top, i64* next, i64 batch, i64 panel,
                        i64 first, i64 last, const T* weights, const char* ahead, i64 pace, V* sums) {
  const i64 image[AXES + 1] = {$image};
  const T *corner[ROWS], *left[ROWS];
  i64 pixel[ROWS][AXES + 1];
  int is_irregular = 0;
  GK_UNROLL for (int r = 0; r < rows; ++r) {
    const i64 row = top + r;
    GK_UNROLL for (int axis = 0; axis < AXES; ++axis) pixel[r][axis] = next[axis];
    GK_UNROLL for (int axis = AXES - 1; axis >= 0; --axis) {
      if (++next[axis] < image[axis]) break;
      next[axis] = 0;
    }
    $find_corner
  }

  V total[ROWS][VECTORS];
  GK_UNROLL for (int r = 0; r < rows; ++r)
    GK_UNROLL for (int v = 0; v < VECTORS; ++v) total[r][v] = first > 0 ? sums[r * VECTORS + v] : (V){0};

  GK_ROLLED for (i64 chunk = first; chunk < last; ++chunk) {
    const i64 tap = (u64)chunk / $chunks, start = (u64)chunk % $chunks * CHUNK;
    const i64 depth = gk_least(CHUNK, $depth - start);
    $find_shift
    if (is_irregular) {
      const T* const padding = (const T*)((u64)outside - shift * sizeof(T));
      GK_UNROLL for (int r = 0; r < rows; ++r) {
        const i64 row = top + r;
        $find_row
      }
    }
    // Halves are widened a vector at a time here, which is far cheaper than one at a time below.
    $R widened[ROWS][HAS_HALVES ? CHUNK + LANES : 1];
    GK_ROLLED for (i64 k = 0; HAS_HALVES && k < depth; k += LANES)
      GK_UNROLL for (int r = 0; r < rows; ++r) {
        const v$T stored = gk_load_$T(left[r] + shift + start + k, gk_least(LANES, depth - k));
        gk_store_$R(widened[r] + k, WIDENED(stored), LANES);
      }
    GK_ROLLED for (i64 k = shift + start; k < shift + start + depth; ++k, weights += WIDTH, ahead += pace) {
      gk_prefetch(ahead);
      V right[VECTORS];
      GK_UNROLL for (int v = 0; v < VECTORS; ++v)
        right[v] = WIDENED(gk_load_$T(weights + v * LANES, gk_least(LANES, WIDTH - v * LANES)));
      GK_UNROLL for (int r = 0; r < rows; ++r) {
        const V element = gk_splat($R, HAS_HALVES ? widened[r][k - shift - start] : left[r][k]);
        GK_UNROLL for (int v = 0; v < VECTORS; ++v) total[r][v] = add_product(total[r][v], element, right[v]);
      }
    }
  }

  GK_UNROLL for (int r = 0; r < rows; ++r)
    GK_UNROLL for (int v = 0; v < VECTORS; ++v) sums[r * VECTORS + v] = total[r][v];
}

// A task is one panel, for one band of the rows.
GK_INLINE void run($parameters) {
  const i64 bands = tasks / ($batches * $panels), tiles = ($rows + ROWS - 1) / ROWS;
  const i64 panel = task % $panels, band = task / $panels % bands, batch = task / $panels / bands;
  const i64 first_tile = band * tiles / bands, last_tile = (band + 1) * tiles / bands;
  if (first_tile == last_tile) return;
  const i64 begin = first_tile * ROWS, end = gk_least($rows, last_tile * ROWS);
  const i64 chunks = $taps * $chunks;
  // While one stage is multiplied, the next is fetched, spread evenly over the tiles.
  const i64 pace = gk_least(64, (WIDTH * sizeof(T) + last_tile - first_tile - 1) / (last_tile - first_tile));
  $find_panel

  for (i64 first = 0; first < chunks; first += STAGE) {
    const i64 last = gk_least(chunks, first + STAGE);
    const i64 from = first / $chunks * $depth + first % $chunks * CHUNK;
    const i64 to = last / $chunks * $depth + last % $chunks * CHUNK;
    const char* ahead = (const char*)(weights + to * WIDTH);
    const i64 image[AXES + 1] = {$image};
    i64 next[AXES + 1], rest = begin;
    GK_UNROLL for (int axis = AXES - 1; axis >= 0; rest /= image[axis--]) next[axis] = rest % image[axis];
    for (i64 top = begin, rows; top < end; top += rows, ahead += (to - from) * pace) {
      V* sums = (V*)scratch + (chunks > STAGE ? (top - begin) * VECTORS : 0);
#define TILE(n) multiply($arguments, rows = n, top, next, batch, panel, first, last, weights + from * WIDTH, ahead, pace, sums)
      $tile
      if (last < chunks) continue;

      for (i64 row = top; row < top + rows; ++row)
        $unroll for (int v = 0; v < VECTORS; ++v) {
          const i64 column = panel * WIDTH + v * LANES;
          const int active = gk_least(LANES, gk_least($columns, (panel + 1) * WIDTH) - column);
          if ($ragged && active <= 0) break;
          $epilogue
        }
    }
  }
}
