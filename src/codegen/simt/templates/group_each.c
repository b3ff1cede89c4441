// Each item computes a run of the results, on its own.
typedef int Shared;

GK_INLINE void run($parameters) {
  const i64 own = GK_WORKER;
  if (own >= $runs) return;
  $body
}
