// The primitives that kernels for work-groups are written in. An item computes one element at a
// time, so a "vector" such as `vf32` has one lane.

#define RUN $run

// ---- The device's language: see docs/devices.md ----

$device

// ---- Elements ----

// A run such as `f32x4` is loaded whole, once for each lane: compilers keep only one of those.
#define GK_RUN(T, n)                                                                   \
  typedef struct __attribute__((aligned(n * sizeof(T)))) { T lane[n]; } T##x##n; \
  GK_INLINE T##x##n gk_load_##T##x##n(GK_GLOBAL const T* p) { return *(GK_GLOBAL const T##x##n*)p; }
#define GK_TYPE(T, element) \
  typedef element T;        \
  typedef element v##T;     \
  GK_RUN(T, 2) GK_RUN(T, 4) GK_RUN(T, 8) GK_RUN(T, 16)
GK_TYPE(i8, signed char)
GK_TYPE(i16, short)
GK_TYPE(i32, int)
GK_TYPE(i64, long)
GK_TYPE(u8, unsigned char)
GK_TYPE(u16, unsigned short)
GK_TYPE(u32, unsigned int)
GK_TYPE(u64, unsigned long)
GK_TYPE(f32, float)
#ifdef GK_HAS_F64
GK_TYPE(f64, double)
#endif

#define GK_UNROLL _Pragma("unroll")
#define GK_ROLLED _Pragma("unroll 1")
#define GK_NAN gk_bits(f32, 0x7fc00000)
#define GK_INFINITY gk_bits(f32, 0x7f800000)
#define GK_WORKER (gk_group() * ITEMS + gk_item())

#define gk_splat(T, x) ((T)(x))
#define gk_convert(T, x) ((T)(x))
#define gk_mask(comparison) (-(i32)(comparison))
#define gk_select(mask, yes, no) ((mask) ? (yes) : (no))
#define gk_zeros_like(x) 0
#define gk_first_lane(x) (x)
#define gk_map(T, function, a, b) ((T)function(a, b))
// Neither language lets signed integers wrap around.
#define gk_wrap(T, a, sign, b) ((T)((u64)(a) sign (u64)(b)))

$elements
#define gk_sqrt_f32 sqrt
#define gk_log_f32 log
#define gk_sin_f32 sin
#define gk_cos_f32 cos
#define gk_floor_f32 floor
#define gk_round_f32 rint
#define gk_fmod_f32 fmod
#define gk_pow_f32 pow
#define gk_atan2_f32 atan2
#define gk_sqrt_f64 sqrt
#define gk_log_f64 log
#define gk_sin_f64 sin
#define gk_cos_f64 cos
#define gk_floor_f64 floor
#define gk_round_f64 rint
#define gk_fmod_f64 fmod
#define gk_pow_f64 pow
#define gk_atan2_f64 atan2
#define gk_exp_f64 exp
#define gk_erf_f64 erf
#define gk_tanh_f64 tanh

// Kahan's sum. A plain one loses a digit for each tenfold of its length, and f64 is slow or absent.
GK_INLINE f32 gk_add_carefully(f32 total, f32 x, f32* lost) {
  const f32 part = x + *lost, sum = total + part;
  *lost = sum - sum == 0 ? part - (sum - total) : 0;
  return sum;
}

// ---- Groups ----

// A group of one has no barrier at all: compilers for processors then leave its loops alone.
#define gk_meet() \
  if (ITEMS > 1) gk_barrier()
// A loop whose steps the items share.
#define GK_SHARE(i, count) for (int i = ITEMS > 1 ? gk_item() : 0; i < (count); i += ITEMS)

// RUN floats, which move as one. gk_add_scaled adds `factor * x` to `total`.
#ifdef GK_FLOATS
typedef union {
  GK_FLOATS all;
  f32 lane[RUN];
} Floats;
#define gk_add_scaled(total, factor, x) (total).all += (factor) * (x).all
#else
typedef struct __attribute__((aligned(4 * RUN))) {
  f32 lane[RUN];
} Floats;
#define gk_add_scaled(total, factor, x) GK_UNROLL for (int l = 0; l < RUN; ++l) (total).lane[l] += (factor) * (x).lane[l]
#endif
#define gk_clear(x) GK_UNROLL for (int l = 0; l < RUN; ++l) (x).lane[l] = 0

// ---- The kernel ----

