// Kernels that do nothing but multiply-adds, or nothing but read. A task does `amount` of either,
// and stores a sum so that the work cannot be left out.

GK_INLINE vf32 multiply_add(const f32* in, i64 amount, const int chains) {
  const vf32 half = gk_load_f32(in, LANES) + 0.5f;
  vf32 chain[24], total = {0};
  GK_UNROLL for (int i = 0; i < chains; ++i) chain[i] = gk_load_f32(in + i * LANES, LANES);
  GK_ROLLED for (i64 step = amount / LANES / chains; step > 0; --step) {
    GK_UNROLL for (int i = 0; i < chains; ++i) chain[i] = chain[i] * half + half;
  }
  GK_UNROLL for (int i = 0; i < chains; ++i) total += chain[i];
  return total;
}

GK_INLINE vf32 read_streams(const f32* in, i64 amount, const int streams) {
  const i64 length = amount / streams;
  vf32 sum[8] = {0}, total = {0};
  GK_ROLLED for (i64 at = 0; at < length; at += LANES) {
    GK_UNROLL for (int i = 0; i < streams; ++i) sum[i] += gk_load_f32(in + i * length + at, LANES);
  }
  GK_UNROLL for (int i = 0; i < streams; ++i) total += sum[i];
  return total;
}

// Cores differ in how many chains hide their latency, and how many streams keep their memory busy.
__attribute__((visibility("default"))) void graft_main(void* const* buffers, const i64* symbols,
                                                       i64 task, i64 tasks, void* scratch,
                                                       i64* status) {
  const f32* in = buffers[0];
  const i64 reads = symbols[0], is_wide = symbols[1], amount = symbols[2];
  const vf32 total = reads
                         ? (is_wide ? read_streams(in + task * amount, amount, 8)
                                    : read_streams(in + task * amount, amount, 4))
                         : (is_wide ? multiply_add(in, amount, 24) : multiply_add(in, amount, 12));
  f32 result = 0;
  for (int l = 0; l < LANES; ++l) result += total[l];
  ((f32*)buffers[1])[task] = result;
}
