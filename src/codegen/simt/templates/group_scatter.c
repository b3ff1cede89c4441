// A copy, and then the updates in order. An item owns one stretch of a run of neighbouring lines,
// and applies the updates that land there, so none is raced for.
enum { SPAN = $span, STRETCHES = $stretches };
typedef int Shared;
#define EACH_LINE GK_UNROLL for (int l = 0; l < SPAN; ++l)

GK_INLINE void run($parameters) {
  const i64 runs = $inner / SPAN, own = GK_WORKER, outer = own / runs / STRETCHES;
  if (outer >= $outer) return;
  const i64 stretch = ($length + STRETCHES - 1) / STRETCHES, first = own / runs % STRETCHES * stretch;
  const i64 end = gk_least($length, first + stretch), start = own % runs * SPAN;
  if ($is_fresh)
    for (i64 position = first; position < end; ++position) EACH_LINE {
      const i64 inner = start + l;
      $copy
    }
  for (i64 update = 0; update < $updates; ++update) EACH_LINE {
    const i64 inner = start + l;
    $update
  }
}
