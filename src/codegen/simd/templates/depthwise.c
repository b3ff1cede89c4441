// Depthwise convolution, with channels in the lanes. A few neighbouring pixels are computed
// together, as they share their weights and most of their inputs.
typedef $T T;
typedef v$R V;
#define WIDENED(stored) $widened
enum {
  PIXELS = $pixels,
  LINES = $lines,      // The taps along every axis but the last,
  TAPS = $taps,        // and those along the last.
  COLUMNS = $columns,  // The pixels of a line that are read.
  CHANNELS = $channels
};

static const i64 offset_of[COLUMNS] = {$offset_of};
static const int column_of[PIXELS * TAPS] = {$column_of};
static T zeros[CHANNELS + 1];

// A task takes its share of the rows of the result.
GK_INLINE void run($parameters) {
  for (i64 row = task * $rows / tasks; row < (task + 1) * $rows / tasks; ++row)
    for (i64 left = 0; left < $width; left += PIXELS) {
      const T* input[LINES][COLUMNS];
      $unroll_lines for (i64 line = 0; line < LINES; ++line)
        GK_UNROLL for (int c = 0; c < COLUMNS; ++c) {
          const i64 x = left * $stride + offset_of[c] - $before;
          $find_pixel
        }

      for (i64 channel = 0; channel < CHANNELS; channel += LANES) {
        const int active = CHANNELS % LANES == 0 ? LANES : gk_least(LANES, CHANNELS - channel);
        V total[PIXELS] = {0};
        $unroll_lines for (i64 line = 0; line < LINES; ++line)
          GK_UNROLL for (int tap = 0; tap < TAPS; ++tap) {
            const V weight = WIDENED(gk_load_$T($weights + (line * TAPS + tap) * CHANNELS + channel, active));
            GK_UNROLL for (int p = 0; p < PIXELS; ++p)
              total[p] += weight * WIDENED(gk_load_$T(input[line][column_of[p * TAPS + tap]] + channel, active));
          }
        GK_UNROLL for (int p = 0; p < PIXELS; ++p) {
          const i64 pixel = left + p;
          if ($width % PIXELS != 0 && pixel >= $width) break;
          $epilogue
        }
      }
    }
}
