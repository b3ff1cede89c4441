// The primitives that kernels are written in. A device overrides one by defining it as a macro.
// Compile with -fwrapv: integers wrap around.

enum { LANES = $lanes };

#define GK_INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define GK_UNROLL _Pragma("clang loop unroll(full)")
#define GK_ROLLED _Pragma("clang loop unroll(disable)")
#else
#define GK_UNROLL _Pragma("GCC unroll 64")
#define GK_ROLLED _Pragma("GCC unroll 1")
#endif

// `f32` is an element, and `vf32` a vector. Booleans in registers are i32: 0 or all ones.
#define gk_alignment(T) (LANES * sizeof(T) < 64 ? LANES * sizeof(T) : 64)
#define GK_TYPE(T, element) \
  typedef element T;        \
  typedef T v##T __attribute__((vector_size(LANES * sizeof(T)), aligned(gk_alignment(T))));
GK_TYPE(i8, __INT8_TYPE__)
GK_TYPE(i16, __INT16_TYPE__)
GK_TYPE(i32, __INT32_TYPE__)
GK_TYPE(i64, __INT64_TYPE__)
GK_TYPE(u8, __UINT8_TYPE__)
GK_TYPE(u16, __UINT16_TYPE__)
GK_TYPE(u32, __UINT32_TYPE__)
GK_TYPE(u64, __UINT64_TYPE__)
GK_TYPE(f32, float)
GK_TYPE(f64, double)

// Subtracting keeps the sign of a zero.
#define gk_splat(T, x) ((T)(x) - (v##T){0})
#define gk_convert(T, x) __builtin_convertvector(x, v##T)
#define gk_mask(comparison) gk_convert(i32, comparison)
// A vector whose lane `l` is the expression.
#define gk_each(T, ...)                                              \
  ({                                                                 \
    v##T each = {0};                                                 \
    GK_UNROLL for (int l = 0; l < LANES; ++l) each[l] = __VA_ARGS__; \
    each;                                                            \
  })
#define gk_lanes(T) gk_each(T, l)
#define gk_zeros_like(x) (__typeof__(x)){0}
#define gk_first_lane(x) (x)[0]
#define gk_map(T, function, a, b) gk_each(T, function((a)[l], (b)[l]))
#define gk_bits(T, x) ((v##T)(x))
#define gk_wrap(T, a, operator, b) ((a) operator (b))
#define gk_select(mask, yes, no)                                   \
  ({                                                               \
    typedef __typeof__((yes) == (yes)) Bits;                       \
    const Bits chosen = __builtin_convertvector(mask, Bits);       \
    (__typeof__(yes))((chosen & (Bits)(yes)) | (~chosen & (Bits)(no))); \
  })
#define gk_claim(status, site) (__atomic_exchange_n(status, site, __ATOMIC_RELAXED) == 0)
#define GK_GLOBAL
#define GK_NAN __builtin_nanf("")
#define GK_INFINITY __builtin_inff()

$overrides

$elements
// ---- Memory, at any alignment. Only the first `n` lanes are touched; a load zeroes the rest ----

#define gk_read(T, p) ({ T element; __builtin_memcpy(&element, (const void*)(p), sizeof(T)); element; })
#ifndef gk_prefetch
#define gk_prefetch(p) __builtin_prefetch(p, 0, 2)
#endif
// For each cache line of a long read. A processor's own prefetcher stops at the end of a page.
#define gk_stream(p) gk_prefetch((p) + 2048)

#define GK_MEMORY(T)                                                      \
  GK_INLINE v##T gk_portable_load_##T(const void* p, int n) {             \
    v##T v = {0};                                                         \
    for (int l = 0; l < n; ++l) v[l] = gk_read(T, (const T*)p + l);       \
    return v;                                                             \
  }                                                                       \
  GK_INLINE void gk_portable_store_##T(T* p, v##T v, int n) {             \
    for (int l = 0; l < n; ++l) p[l] = v[l];                              \
  }                                                                       \
  GK_INLINE v##T gk_load_##T(const void* p, int n) {                      \
    return n == LANES ? gk_read(v##T, p) : gk_load_some(T, p, n);         \
  }                                                                       \
  GK_INLINE void gk_store_##T(T* p, v##T v, int n) {                      \
    n == LANES ? (void)__builtin_memcpy(p, &v, sizeof v) : gk_store_some(T, p, v, n); \
  }
#ifndef gk_load_some
#define gk_load_some(T, p, n) gk_portable_load_##T(p, n)
#define gk_store_some(T, p, v, n) gk_portable_store_##T(p, v, n)
#endif
GK_MEMORY(i8) GK_MEMORY(i16) GK_MEMORY(i32) GK_MEMORY(i64) GK_MEMORY(f32)
GK_MEMORY(u8) GK_MEMORY(u16) GK_MEMORY(u32) GK_MEMORY(u64) GK_MEMORY(f64)

// ---- Choosing ----

// Of f32. `b` if either is NaN.
#ifndef gk_larger
#define gk_larger(a, b) ({ const vf32 gk_a = a, gk_b = b; gk_select(gk_a > gk_b, gk_a, gk_b); })
#endif
// The first `n` lanes of `a`, and the rest of `b`.
#define gk_first(n, a, b) ((n) == LANES ? (a) : gk_select(gk_lanes(i32) < (i32)(n), a, b))

// Each lane of `a` and of `b` holds two i16. Adds both their products to the lane of `total`.
#ifndef gk_add_pairs
#define gk_add_pairs(total, a, b) ((total) + ((a) << 16 >> 16) * ((b) << 16 >> 16) + ((a) >> 16) * ((b) >> 16))
#endif

// gk_add_quads(total, a, b) does the same for four u8 in `a` and four i8 in `b`. It is used only if the
// device defines it. So is gk_add_bf16_pairs, which adds the products of two bf16 to a total of f32.

// Each lane of `a` holds four numbers below 16, and of `b` four i8. Adds their products, two by two,
// to the two i16 in the lane of `total`.
#ifndef gk_add_nibble_quads
GK_INLINE vi32 gk_add_nibble_quads(vi32 total, vi32 a, vi32 b) {
  typedef i16 Halves __attribute__((vector_size(sizeof(vi32))));
  return (vi32)((Halves)total + ((Halves)a & 15) * ((Halves)b << 8 >> 8) + ((Halves)a >> 8) * ((Halves)b >> 8));
}
#endif

GK_INLINE f32 gk_sum_of_lanes(vf32 x) {
  f32 sum = 0;
  for (int l = 0; l < LANES; ++l) sum += x[l];
  return sum;
}

#ifdef __clang__
#define gk_shuffle(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define gk_shuffle(a, b, ...) __builtin_shuffle(a, b, (vi32){__VA_ARGS__})
#endif
// Of LANES vectors.
GK_INLINE void gk_transpose(vf32* square) {
  GK_UNROLL for (int round = 0; round < __builtin_ctz(LANES); ++round) {
    vf32 zipped[LANES];
    GK_UNROLL for (int i = 0; i < LANES / 2; ++i) {
      zipped[2 * i] = gk_shuffle(square[i], square[i + LANES / 2], $zip_low);
      zipped[2 * i + 1] = gk_shuffle(square[i], square[i + LANES / 2], $zip_high);
    }
    GK_UNROLL for (int i = 0; i < LANES; ++i) square[i] = zipped[i];
  }
}

// ---- More functions ----

#define gk_fmod_f32 __builtin_fmodf
#define gk_fmod_f64 __builtin_fmod
#define gk_pow_f32 __builtin_powf
#define gk_pow_f64 __builtin_pow
#define gk_atan2_f32 __builtin_atan2f
#define gk_atan2_f64 __builtin_atan2
#define gk_sqrt_f64(x) gk_each(f64, __builtin_sqrt((x)[l]))
#define gk_exp_f64(x) gk_each(f64, __builtin_exp((x)[l]))
#define gk_erf_f64(x) gk_each(f64, __builtin_erf((x)[l]))
#define gk_tanh_f64(x) gk_each(f64, __builtin_tanh((x)[l]))
#define gk_log_f64(x) gk_each(f64, __builtin_log((x)[l]))
#define gk_sin_f64(x) gk_each(f64, __builtin_sin((x)[l]))
#define gk_cos_f64(x) gk_each(f64, __builtin_cos((x)[l]))
#define gk_floor_f64(x) gk_each(f64, __builtin_floor((x)[l]))
#define gk_round_f64(x) gk_each(f64, __builtin_nearbyint((x)[l]))
#ifndef gk_sqrt_f32
#define gk_sqrt_f32(x) gk_each(f32, __builtin_sqrtf((x)[l]))
#endif

#ifndef gk_round_f32
// From 2^23 on, floats have no fraction.
GK_INLINE vf32 gk_round_f32(vf32 x) {
  const vf32 size = gk_abs_f32(x), whole = gk_select(size < 0x1p23f, size + 0x1p23f - 0x1p23f, size);
  return (vf32)((vu32)whole | ((vu32)x & 0x80000000));
}
#endif
GK_INLINE vf32 gk_floor_f32(vf32 x) {
  const vf32 nearest = gk_round_f32(x);
  return gk_select(nearest > x, nearest - 1.0f, nearest);
}

#ifndef gk_log_f32
// x is m 2^n, with m within a factor of sqrt(2) of 1, and log(m) is 2 artanh((m - 1) / (m + 1)).
GK_INLINE vf32 gk_log_f32(vf32 x) {
  const vi32 tiny = x < 0x1p-126f, bits = (vi32)gk_select(tiny, x * 0x1p23f, x);
  const vi32 exponent = (bits - 0x3f3504f3) >> 23;
  const vf32 m = (vf32)(bits - (exponent << 23)), n = gk_convert(f32, exponent - (tiny & 23));
  const vf32 s = (m - 1.0f) / (m + 1.0f), u = s * s;
  const vf32 rest = s * u * (2.0f / 3 + u * (2.0f / 5 + u * (2.0f / 7 + u * (2.0f / 9))));
  const vf32 special = gk_select(x == 0.0f, gk_splat(f32, -__builtin_inff()), x * __builtin_inff());
  return gk_select((x > 0.0f) & (x < __builtin_inff()), n * 0.693147181f + (s + s + rest),
                   gk_select(x < 0.0f, gk_splat(f32, __builtin_nanf("")), special));
}
#endif

#ifndef gk_any
GK_INLINE int gk_any(vi32 mask) {
  i32 any = 0;
  GK_UNROLL for (int l = 0; l < LANES; ++l) any |= mask[l];
  return any != 0;
}
#endif

static __attribute__((noinline, unused)) void gk_distant_sine(vf32* x, int cosine) {
  for (int l = 0; l < LANES; ++l) (*x)[l] = cosine ? __builtin_cosf((*x)[l]) : __builtin_sinf((*x)[l]);
}

// Takes away the nearest zero of the function, in double precision, and sums the sine's series.
GK_INLINE vf32 gk_sine(vf32 x, const int cosine) {
  if (gk_any(gk_abs_f32(x) > 0x1p20f)) return gk_distant_sine(&x, cosine), x;
  const vf64 wide = gk_convert(f64, x), shifted = wide * 0.31830988618379067 + 0.5 * cosine + 0x1.8p52;
  const vf64 turns = shifted - 0x1.8p52 - 0.5 * cosine;
  const vf32 r = gk_convert(f32, wide - turns * 0x1.921fb54p1 - turns * 0x1.10b4611a62633p-29), u = r * r;
  const vf32 p = 1.0f / 120 + u * (-1.0f / 5040 + u * (1.0f / 362880 + u * (-1.0f / 39916800 + u * (1.0f / 6227020800))));
  return (vf32)((vu32)(r * (1.0f + u * (-1.0f / 6 + u * p))) ^ gk_convert(u32, (vu64)shifted) << 31);
}
#ifndef gk_sin_f32
#define gk_sin_f32(x) gk_sine(x, 0)
#define gk_cos_f32(x) gk_sine(x, 1)
#endif

// ---- The kernel ----

