// A kernel that a user wrote. A group takes one row.
typedef struct {
  f32 floats[ITEMS];
} Shared;

GK_INLINE void run($parameters) {
  const i64 rows = $rows, columns = $columns, row = gk_group();
  GK_LOCAL f32* const gk_shared = shared->floats;
  $ours
  {
    $names
    {
      $body
    }
  }
}
