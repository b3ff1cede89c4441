// A group sorts the positions of one line, with a bitonic network. Every exchange puts the earlier
// element first, so the positions past the end, which would come last, need not exist.
typedef $T Key;
typedef int Shared;

GK_INLINE Key key($parameters, i64 outer, i64 inner, i64 position) {
  $key
}

GK_INLINE void run($parameters) {
  const i64 outer = gk_group() / $inner, inner = gk_group() % $inner;
  GK_GLOBAL i64* const order = scratch + gk_group() * $length;
  for (i64 i = gk_item(); i < $length; i += ITEMS) order[i] = i;
  gk_meet();
  for (i64 sorted = 1; sorted < $length; sorted *= 2)
    for (i64 apart = sorted; apart > 0; apart /= 2) {
      for (i64 pair = gk_item(); pair < $length; pair += ITEMS) {
        const i64 low = 2 * pair - (pair & (apart - 1)), high = low ^ (apart == sorted ? 2 * apart - 1 : apart);
        if (low >= $length) break;
        if (high >= $length) continue;
        const i64 i = order[low], j = order[high];
        const Key a = key($arguments, outer, inner, i), b = key($arguments, outer, inner, j);
        if (!($descending ? gk_precedes(b, i, a, j) : gk_precedes(a, i, b, j))) order[low] = j, order[high] = i;
      }
      gk_meet();
    }
  for (i64 i = gk_item(); i < $count; i += ITEMS) out0[(outer * $count + i) * $inner + inner] = order[i];
}
