// Each item has one part. A small tile has too few to keep a unit busy, so the items form slices,
// each of which takes a share of every stage's depth.
enum { PARTS = DOWN * ACROSS, SLICES = ITEMS / PARTS, DEEP = STAGE / RUN, BROAD = WIDTH / RUN };

// A part's rows and vectors are interleaved with its neighbours', and lines are one run too long,
// so that neighbouring items read different banks.
struct Shared {
  union {
    struct {
      Floats left[HEIGHT][DEEP + 1], right[STAGE][BROAD + 1];
    } stage;
    Floats sums[SLICES][SLICES > 1 ? HEIGHT : 1][BROAD];
  } as;
};
#define LEFT shared->as.stage.left
#define RIGHT shared->as.stage.right

// The runs that an item copies. It holds them in registers while the stage before is multiplied.
#define TURNS(breadth) (((breadth) * DEEP + ITEMS - 1) / ITEMS)
#define EACH_RUN(breadth)                                                                                  \
  GK_UNROLL for (int turn = 0, i = gk_item(); turn < TURNS(breadth); ++turn, i += ITEMS) \
    if ((breadth) * DEEP % ITEMS == 0 || i < (breadth) * DEEP)
typedef struct {
  Floats left[TURNS(HEIGHT)], right[TURNS(WIDTH)];
} Fetched;

GK_INLINE void put_stage(GK_LOCAL Shared* shared, const Fetched* fetched) {
  EACH_RUN(HEIGHT) {
    const int line = i / LEFT_LINE, run = i % LEFT_LINE;
    if (LEFT_IS_DEEP) {
      LEFT[line][run] = fetched->left[turn];
    } else {
      GK_UNROLL for (int l = 0; l < RUN; ++l) LEFT[run * RUN + l][line / RUN].lane[line % RUN] = fetched->left[turn].lane[l];
    }
  }
  EACH_RUN(WIDTH) {
    const int line = i / RIGHT_LINE, run = i % RIGHT_LINE;
    if (RIGHT_IS_DEEP) {
      GK_UNROLL for (int l = 0; l < RUN; ++l) RIGHT[run * RUN + l][line / RUN].lane[line % RUN] = fetched->right[turn].lane[l];
    } else {
      RIGHT[line][run] = fetched->right[turn];
    }
  }
}

GK_INLINE void run($parameters) {
  const Tile tile = own_tile($arguments);
  const int slice = gk_item() / PARTS, down = gk_item() % PARTS / ACROSS, across = gk_item() % ACROSS;
  Floats total[ROWS][VECTORS];
  EACH_TOTAL gk_clear(total[r][v]);

  // The first pass only fetches.
  GK_ROLLED for (i64 next = 0; next < $depth + STAGE; next += STAGE) {
    Fetched fetched;
    EACH_RUN(HEIGHT) fetched.left[turn] = fetch_left($arguments, tile, next, i);
    EACH_RUN(WIDTH) fetched.right[turn] = fetch_right($arguments, tile, next, i);
    if (next > 0) {
      GK_UNROLL for (int step = 0; step < DEEP / SLICES; ++step) {
        const int deep = step * SLICES + slice;
        Floats left[ROWS];
        GK_UNROLL for (int r = 0; r < ROWS; ++r) left[r] = LEFT[r * DOWN + down][deep];
        GK_UNROLL for (int k = 0; k < RUN; ++k) {
          Floats right[VECTORS];
          GK_UNROLL for (int v = 0; v < VECTORS; ++v) right[v] = RIGHT[deep * RUN + k][v * ACROSS + across];
          EACH_TOTAL gk_add_scaled(total[r][v], left[r].lane[k], right[v]);
        }
      }
    }
    gk_meet();
    if (next < $depth) put_stage(shared, &fetched);
    gk_meet();
  }

  if (SLICES == 1) {
    EACH_TOTAL finish($arguments, tile, r * DOWN + down, v * ACROSS + across, total[r][v]);
  } else {
    EACH_TOTAL shared->as.sums[slice][r * DOWN + down][v * ACROSS + across] = total[r][v];
    gk_meet();
    GK_SHARE(i, HEIGHT * BROAD) {
      Floats sum = shared->as.sums[0][i / BROAD][i % BROAD];
      GK_UNROLL for (int other = 1; other < SLICES; ++other) gk_add_scaled(sum, 1.0f, shared->as.sums[other][i / BROAD][i % BROAD]);
      finish($arguments, tile, i / BROAD, i % BROAD, sum);
    }
  }
}
