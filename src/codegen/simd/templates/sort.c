// Selection with a heap of positions, which lives in the result: the root is the last of those
// kept so far. It needs no other memory, and one comparison for an element that is not kept.
typedef $T Key;
#define KEY(position) key($arguments, outer, inner, position)
#define HEAP(i) heap[(i) * $inner]

GK_INLINE Key key($parameters, i64 outer, i64 inner, i64 position) {
  $key
}

GK_INLINE int precedes(Key a, i64 i, Key b, i64 j) { return $descending ? gk_precedes(b, i, a, j) : gk_precedes(a, i, b, j); }

// Puts `position` in the hole, or as far below it as it belongs.
static void sink($parameters, i64 outer, i64 inner, i64* heap, i64 size, i64 hole, i64 position) {
  const Key own = KEY(position);
  for (i64 child; (child = 2 * hole + 1) < size; hole = child) {
    if (child + 1 < size)
      child += precedes(KEY(HEAP(child)), HEAP(child), KEY(HEAP(child + 1)), HEAP(child + 1));
    if (!precedes(own, position, KEY(HEAP(child)), HEAP(child))) break;
    HEAP(hole) = HEAP(child);
  }
  HEAP(hole) = position;
}
#define SINK(size, hole, position) sink($arguments, outer, inner, heap, size, hole, position)

GK_INLINE void run($parameters) {
  const i64 lines = $outer * $inner;
  for (i64 line = task * lines / tasks; line < (task + 1) * lines / tasks; ++line) {
    const i64 outer = line / $inner, inner = line % $inner;
    i64* const heap = out0 + outer * $count * $inner + inner;
    for (i64 i = $count - 1; i >= 0; --i) SINK($count, i, i);
    for (i64 i = $count; i < $length; ++i)
      if (precedes(KEY(i), i, KEY(HEAP(0)), HEAP(0))) SINK($count, 0, i);
    for (i64 size = $count - 1; size > 0; --size) {
      const i64 displaced = HEAP(size);
      HEAP(size) = HEAP(0);
      SINK(size, 0, displaced);
    }
  }
}
