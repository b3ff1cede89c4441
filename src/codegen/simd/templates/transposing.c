// Elementwise work whose loads and stores are contiguous along different axes. Squares of elements
// are loaded in rows and stored in columns.
enum { STRIP = $strip };  // So many elements along the loads' axis make a share of the work.

GK_INLINE void run($parameters) {
  const i64 strips = ($along + STRIP - 1) / STRIP, bands = ($across + LANES - 1) / LANES, count = $outer * bands * strips;
  for (i64 share = task * count / tasks; share < (task + 1) * count / tasks; ++share) {
    const i64 outer = share / strips / bands, top = share / strips % bands * LANES, start = share % strips * STRIP;
    const int height = $across % LANES == 0 ? LANES : gk_least(LANES, $across - top);
    for (i64 left = start; left < gk_least($along, start + STRIP); left += LANES) {
      const int width = $along % LANES == 0 ? LANES : gk_least(LANES, $along - left);
      vf32 square[LANES];
      GK_ROLLED for (int l = 0; l < LANES; ++l) {
        const i64 along = left, across = top + gk_least(l, height - 1);
        $load
      }
      gk_transpose(square);
      GK_ROLLED for (int l = 0; l < width; ++l) {
        const i64 along = left + l, across = top;
        $store
      }
    }
  }
}
