// A kernel that a user wrote. A task takes its share of the rows.
GK_INLINE void run($parameters) {
  const i64 rows = $rows, columns = $columns;
  $ours
  for (i64 row = task * rows / tasks, gk_end = (task + 1) * rows / tasks; row < gk_end; ++row) {
    $names
    {
      $body
    }
  }
}
