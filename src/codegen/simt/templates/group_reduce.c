// Reductions. A team of items shares each row. Neighbouring items read neighbouring elements, so
// they are members of one team only if the rows lie along the memory.
enum { TEAM = $team, TEAMS = ITEMS / TEAM, SPACING = $along ? 1 : TEAMS };
typedef struct {
  u64 totals[ITEMS];
} Shared;

// Gives each member its team's total. `combined` is an expression in `a` and `b`.
#define COMBINE_IN_TEAM(T, total, combined)                          \
  if (TEAM > 1) {                                                    \
    GK_LOCAL T* const own = (GK_LOCAL T*)shared->totals + gk_item(); \
    *own = total;                                                    \
    gk_meet();                                                       \
    GK_UNROLL for (int apart = TEAM / 2; apart > 0; apart /= 2) {    \
      if (member < apart) {                                          \
        const T a = own[0], b = own[apart * SPACING];                \
        *own = combined;                                             \
      }                                                              \
      gk_meet();                                                     \
    }                                                                \
    total = own[-member * SPACING];                                  \
    gk_meet();                                                       \
  }

GK_INLINE void run($parameters) {
  const int member = gk_item() / SPACING % TEAM;
  const i64 wanted = gk_group() * TEAMS + ($along ? gk_item() / TEAM : gk_item() % TEAMS);
  const int has_row = wanted < $rows;
  if (TEAM == 1 && !has_row) return;
  // A team past the last row still has to meet the others.
  const i64 row = has_row ? wanted : $rows - 1, steps = has_row ? $steps : 0;
  $row
}
