// A recurrent layer. A task takes a few sequences of one layer through all their steps, so threads
// never wait for each other. Each gate's weights lie in panels of VECTORS vectors.
enum { CELL_rnn, CELL_gru, CELL_gru_after, CELL_lstm };
enum {
  CELL = CELL_$cell,
  GATES = $gates,
  UNITS = $units,
  ROWS = $tile_rows,
  VECTORS = $vectors,
  PANELS = $panels,
  GATE_WEIGHTS = PANELS * UNITS * VECTORS * LANES
};
typedef vf32 Line[PANELS * VECTORS];

GK_INLINE void tile(const int rows, Line* to, const Line* from, const f32* gate, int back) {
  for (i64 i = 0; i < PANELS; ++i) {
    const i64 panel = back ? PANELS - 1 - i : i;
    const f32* weights = gate + panel * UNITS * VECTORS * LANES;
    vf32 total[ROWS][VECTORS] = {0};
    GK_ROLLED for (i64 k = 0; k < UNITS; ++k, weights += VECTORS * LANES)
      GK_UNROLL for (int v = 0; v < VECTORS; ++v) {
        const vf32 weight = gk_load_f32(weights + v * LANES, LANES);
        GK_UNROLL for (int r = 0; r < rows; ++r) total[r][v] += ((const f32*)from[r])[k] * weight;
      }
    GK_UNROLL for (int r = 0; r < rows; ++r)
      GK_UNROLL for (int v = 0; v < VECTORS; ++v) to[r][panel * VECTORS + v] = total[r][v];
  }
}

static void multiply(i64 rows, Line* to, const Line* from, const f32* weights, int back) {
  if (rows == ROWS) return tile(ROWS, to, from, weights, back);
  for (i64 r = 0; r < rows; ++r) tile(1, to + r, from + r, weights, back);
}

GK_INLINE vf32 sigmoid(vf32 x) { return 1.0f / (1.0f + gk_exp_f32(-x)); }

#define EACH_VECTOR                                                                          \
  for (i64 r = 0, row = top; r < rows; ++r, ++row)                                           \
    for (i64 v = 0, unit = 0, active; active = gk_least(LANES, UNITS - unit), unit < UNITS;  \
         ++v, unit += LANES)
#define TOTAL(gate) (input[gate] + sums[gate][r][v])

GK_INLINE void run($parameters) {
  const i64 blocks = ($batch + ROWS - 1) / ROWS, layer = task / blocks, top = task % blocks * ROWS;
  const i64 rows = gk_least(ROWS, $batch - top);
  Line *const hidden = scratch, *const memory = hidden + ROWS, *const reset = memory + ROWS;
  Line(*const sums)[ROWS] = (void*)(reset + ROWS);
  $find_weights
  EACH_VECTOR {
    $load_state
  }

  for (i64 step = 0; step < $steps; ++step) {
    // Weights that do not fit in the cache are read to and fro, so that most are still there.
    const int back = step % 2, gates = CELL == CELL_gru ? 2 : GATES;
    for (int i = 0; i < gates; ++i) {
      const int gate = back ? gates - 1 - i : i;
      multiply(rows, sums[gate], hidden, weights + gate * GATE_WEIGHTS, back);
    }
    vf32 input[4];
    vi32 keep;
    if (CELL == CELL_gru) {
      EACH_VECTOR {
        $load_step
        reset[r][v] = sigmoid(TOTAL(1)) * hidden[r][v];
      }
      multiply(rows, sums[2], reset, weights + 2 * GATE_WEIGHTS, back);
    }

    EACH_VECTOR {
      $load_step
      vf32 h, m = memory[r][v];
      if (CELL == CELL_rnn) {
        h = gk_tanh_f32(TOTAL(0));
      } else if (CELL == CELL_lstm) {
        m = sigmoid(TOTAL(2)) * m + sigmoid(TOTAL(0)) * gk_tanh_f32(TOTAL(3));
        h = sigmoid(TOTAL(1)) * gk_tanh_f32(m);
      } else {
        const vf32 kept = sigmoid(TOTAL(0));
        const vf32 recalled = CELL == CELL_gru ? sums[2][r][v] : sigmoid(TOTAL(1)) * (sums[2][r][v] + m);
        h = (1.0f - kept) * gk_tanh_f32(input[2] + recalled) + kept * hidden[r][v];
      }
      hidden[r][v] = gk_select(keep, h, hidden[r][v]);
      memory[r][v] = gk_select(keep, m, memory[r][v]);
      gk_store_f32(out0 + ((layer * $steps + step) * $batch + row) * UNITS + unit, gk_select(keep, h, (vf32){0}), active);
    }
  }

  EACH_VECTOR {
    gk_store_f32(out1 + (layer * $batch + row) * UNITS + unit, hidden[r][v], active);
    gk_store_f32(out2 + (layer * $batch + row) * UNITS + unit, memory[r][v], active);
  }
}
