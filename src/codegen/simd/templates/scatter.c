// A copy, and then the updates in order. Each line belongs to one task, so none is raced for.
enum { SPAN = $span };  // So many neighbouring lines are worked on together.

GK_INLINE void run($parameters) {
  const i64 blocks = ($inner + SPAN - 1) / SPAN, count = $outer * blocks;
  for (i64 block = task * count / tasks; block < (task + 1) * count / tasks; ++block) {
    const i64 outer = block / blocks, start = block % blocks * SPAN, end = gk_least($inner, start + SPAN);
    // Lone lines are copied a vector at a time too.
    for (i64 position = 0; position < $length; position += $lone ? LANES : 1)
      for (i64 inner = start; inner < end; inner += LANES) {
        const int active = gk_least(LANES, $lone ? $length - position : end - inner);
        $copy
      }
    for (i64 update = 0; update < $updates; ++update)
      for (i64 inner = start; inner < end; inner += $together) {
        const int active = gk_least($together, end - inner);
        $update
      }
  }
}
