// Elementwise work and reductions. A task takes its share of the rows.
GK_INLINE void run($parameters) {
  const i64 rows = $rows, share = (rows + tasks - 1) / tasks;
  for (i64 row = task * share; row < gk_least(rows, (task + 1) * share); ++row) {
    $row
  }
}
