// Matmul, and convolution as a matmul whose rows are pixels. The right operand lies in panels of
// WIDTH columns. A tile of ROWS x VECTORS sums stays in registers, while the left operand is read
// in place, an element at a time.
typedef $T T;
typedef $W W;
typedef $R R;
typedef v$R V;
typedef v$S Sum;  // Held as V, sums of pairs of halves would each take two registers.
#define DEEP(k) $deep  // How far apart the elements of a row are.
enum {
  ROWS = $tile_rows,
  VECTORS = $vectors,
  WIDTH = $width,
  HAS_HALVES = sizeof(T) < sizeof(R),
  IS_LEAN = sizeof(W) < sizeof(R),
  PER_ELEMENT = $per_element,  // Two weights may share a byte.
  SPACING = $spacing,          // Of the rows, if it is constant: one register then finds them all.
  AXES = $axes,                // Of the image that the rows are the pixels of, if they have windows.
  CHUNK = $chunk,              // Each tap's depth is cut into chunks of at most this many,
  STAGE = $stage,              // and so many chunks of a panel are used by every row before the next.
  FETCHES = $fetches,
  FEW = $few,  // So few rows only wait for memory.
  PADDING = $padding
};

static T outside[PADDING] = {$fill};

GK_INLINE Sum add_product(Sum total, V a, V b) { return $add_product; }

// A vector of a panel's `step`th row.
GK_INLINE V unpack($parameters, const W* weights, i64 panel, u64 step, int v) {
  const v$W stored = gk_load_$W(weights + step / PER_ELEMENT * WIDTH + v * LANES, gk_least(LANES, WIDTH - v * LANES));
  const i64 column = panel * WIDTH + v * LANES;
  $unpack
}

GK_INLINE V kept(R* place, V x) { return gk_store_$R(place, x, LANES), x; }

// Adds the products of chunks `first` to `last` to the sums of `rows` rows. `next` is the pixel
// of the first, and is moved past the last. `stage` holds those chunks of the panel, unpacked,
// once a tile that `unpacks` has put them there.
GK_INLINE void multiply($parameters, const int rows, i64 top, i64* next, i64 batch, i64 panel, i64 first, i64 last,
                        const W* weights, R* stage, int unpacks, const char* ahead, i64 pace, Sum* sums) {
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
    if (SPACING != 0) left[r] = corner[r] = corner[0] + r * (i64)SPACING;
  }

  Sum total[ROWS][VECTORS];
  GK_UNROLL for (int r = 0; r < rows; ++r)
    GK_UNROLL for (int v = 0; v < VECTORS; ++v) total[r][v] = first > 0 ? sums[r * VECTORS + v] : (Sum){0};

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
    R widened[ROWS][HAS_HALVES ? CHUNK + LANES : 1];
    GK_ROLLED for (i64 k = 0; HAS_HALVES && k < depth; k += LANES)
      GK_UNROLL for (int r = 0; r < rows; ++r) {
        const v$T stored = gk_load_$T(left[r] + shift + start + k, gk_least(LANES, depth - k));
        gk_store_$R(widened[r] + k, $widened, LANES);
      }

    // Adds the products with the elements at `place` in the rows.
#define STEP(place, weight)                                                                                   \
  {                                                                                                           \
    V right[VECTORS];                                                                                         \
    GK_UNROLL for (int v = 0; v < VECTORS; ++v) right[v] = weight;                                            \
    GK_UNROLL for (int r = 0; r < rows; ++r) {                                                                \
      const V element = gk_splat($R, HAS_HALVES ? widened[r][place - shift - start] : left[r][place]);        \
      GK_UNROLL for (int v = 0; v < VECTORS; ++v) total[r][v] = add_product(total[r][v], element, right[v]);  \
    }                                                                                                         \
  }
    if (rows <= FEW && $rows <= FEW) {
      // The order is that of the other tiles, so a row's sums do not depend on the number of rows.
      GK_ROLLED for (i64 k = 0; k < depth; k += PER_ELEMENT) {
        const u64 stored = (u64)(tap * $depth + start + k) / PER_ELEMENT;
        GK_UNROLL for (int line = 0; line < WIDTH * sizeof(W); line += 64) gk_stream((const char*)(weights + stored * WIDTH) + line);
        GK_UNROLL for (int j = 0; j < PER_ELEMENT; ++j)
          STEP(shift + DEEP(start + k + j), unpack($arguments, weights, panel, stored * PER_ELEMENT + j, v))
      }
      continue;
    }
    // Over the few channels of an image, a loop would cost as much as its products. But a
    // tile that fills the registers is a third slower when it is unrolled.
    if (CHUNK <= 4 && !IS_LEAN && LANES == 16 && VECTORS <= 2) {
      GK_UNROLL for (int k = 0; k < CHUNK; ++k, stage += WIDTH)
        if (k < depth) STEP(shift + DEEP(start + k), gk_load_$R(stage + v * LANES, gk_least(LANES, WIDTH - v * LANES)))
      continue;
    }
    GK_ROLLED for (i64 k = 0; IS_LEAN && unpacks && k < depth; ++k, stage += WIDTH, ahead += pace) {
      GK_UNROLL for (int line = 0; line < FETCHES; ++line) gk_prefetch(ahead + 64 * line);
      STEP(shift + DEEP(start + k), kept(stage + v * LANES, unpack($arguments, weights, panel, tap * $depth + start + k, v)))
    }
    if (IS_LEAN && unpacks) continue;
    GK_ROLLED for (i64 k = shift + start; k < shift + start + depth; ++k, stage += WIDTH, ahead += pace) {
      GK_UNROLL for (int line = 0; line < FETCHES; ++line) gk_prefetch(ahead + 64 * line);
      STEP(shift + DEEP(k - shift), gk_load_$R(stage + v * LANES, gk_least(LANES, WIDTH - v * LANES)))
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
  const i64 pace = gk_least(64 * FETCHES, (WIDTH * sizeof(W) / PER_ELEMENT - 1) / (last_tile - first_tile) + 1);
  R* const unpacked = (R*)((char*)scratch + $sums_bytes);
  $find_panel

  for (i64 first = 0; first < chunks; first += STAGE) {
    const i64 last = gk_least(chunks, first + STAGE);
    const i64 from = first / $chunks * $depth + first % $chunks * CHUNK;
    const i64 to = last / $chunks * $depth + last % $chunks * CHUNK;
    R* const stage = IS_LEAN ? unpacked : (R*)weights + from * WIDTH;
    const char* ahead = (const char*)(weights + to / PER_ELEMENT * WIDTH);

    const i64 image[AXES + 1] = {$image};
    i64 next[AXES + 1], rest = begin;
    GK_UNROLL for (int axis = AXES - 1; axis >= 0; rest /= image[axis--]) next[axis] = rest % image[axis];
    for (i64 top = begin, rows; top < end; top += rows, ahead += (to - from) * pace) {
      Sum* sums = (Sum*)scratch + (chunks > STAGE ? (top - begin) * VECTORS : 0);
#define TILE(n) multiply($arguments, rows = n, top, next, batch, panel, first, last, weights, stage, top == begin, ahead, pace, sums)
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
