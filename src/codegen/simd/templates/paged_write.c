// Writes tokens to their slots, in order. The cache is copied only if it is not updated in place.
GK_INLINE void run($parameters) {
  if ($fresh != $old) __builtin_memcpy($fresh, $old, $bytes);
  for (i64 token = 0; token < $tokens; ++token) {
    $find_slot
    for (i64 head = 0; head < $heads; ++head)
      for (i64 column = 0; column < $size; column += LANES) {
        const int active = $size % LANES == 0 ? LANES : gk_least(LANES, $size - column);
        $write
      }
  }
}
