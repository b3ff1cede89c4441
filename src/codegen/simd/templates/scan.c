// Running totals. The lanes hold neighbouring lines.
GK_INLINE void run($parameters) {
  const i64 blocks = ($inner + LANES - 1) / LANES, count = $outer * blocks;
  for (i64 block = task * count / tasks; block < (task + 1) * count / tasks; ++block) {
    const i64 outer = block / blocks, inner = block % blocks * LANES;
    const int active = gk_least(LANES, $inner - inner);
    v$T total = $identity;
    for (i64 position = 0; position < $length; ++position) {
      $step
    }
  }
}
