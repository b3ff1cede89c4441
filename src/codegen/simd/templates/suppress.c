// Non-maximum suppression. The result doubles as the list of the boxes kept so far.
GK_INLINE int overlap(const f32* a, const f32* b, f32 threshold) {
  const f32 height = (a[2] < b[2] ? a[2] : b[2]) - (a[0] < b[0] ? b[0] : a[0]);
  const f32 width = (a[3] < b[3] ? a[3] : b[3]) - (a[1] < b[1] ? b[1] : a[1]);
  if (!((height > 0) & (width > 0))) return 0;
  // Volatile keeps the products out of fused multiply-adds, which would round ties differently.
  volatile const f32 both = height * width, first = (a[2] - a[0]) * (a[3] - a[1]),
                     second = (b[2] - b[0]) * (b[3] - b[1]);
  return both / (first + second - both) > threshold;
}

GK_INLINE void run($parameters) {
  for (i64 line = task * $lines / tasks; line < (task + 1) * $lines / tasks; ++line) {
    $operands
    i64* const kept = out0 + line * $count;
    i64 size = 0;
    for (i64 i = 0; i < gk_least(candidates, $length) && size < $count; ++i) {
      i64 j = 0;
      while (j < size && !overlap(boxes + 4 * kept[j], boxes + 4 * i, threshold)) ++j;
      if (j == size) kept[size++] = i;
    }
    while (size < $count) kept[size++] = -1;
  }
}
