// Running totals. Each member of a team totals one stretch of a line. Then it goes through that
// stretch again, starting from the totals of the members before it.
enum { TEAM = $team, TEAMS = ITEMS / TEAM };
typedef $T T;
typedef struct {
  T totals[TEAM][TEAMS];
} Shared;

GK_INLINE T element($parameters, i64 outer, i64 inner, i64 position) {
  $element
}
GK_INLINE T combined(T a, T b, f32* lost) { return $combined; }

GK_INLINE void run($parameters) {
  const int member = gk_item() / TEAMS, team = gk_item() % TEAMS;
  const i64 line = gk_group() * TEAMS + team, outer = line / $inner, inner = line % $inner;
  const i64 stretch = ($length + TEAM - 1) / TEAM, first = member * stretch;
  const i64 end = outer < $outer ? gk_least($length, first + stretch) : 0;
  T total = $identity;
  f32 lost = 0;
  if (TEAM > 1) {
    for (i64 position = first; position < end; ++position) total = combined(total, element($arguments, outer, inner, position), &lost);
    shared->totals[member][team] = total;
    gk_meet();
    total = $identity, lost = 0;
    for (int other = 0; other < member; ++other) total = combined(total, shared->totals[other][team], &lost);
  }
  for (i64 position = first; position < end; ++position) {
    total = combined(total, element($arguments, outer, inner, position), &lost);
    $store
  }
}
