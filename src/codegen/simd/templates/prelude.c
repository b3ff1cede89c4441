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

$overrides

// ---- Scalars ----

GK_INLINE i64 gk_least(i64 a, i64 b) { return a < b ? a : b; }
GK_INLINE i64 gk_floor_div(i64 a, i64 b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
#define gk_quotient(a, b) ((b) == 0 ? 0 : (b) < 0 && (b) == -1 ? -(a) : (a) / (b))
#define gk_power(a, b) \
  ((b) >= 0 ? gk_natural_power(a, b) : (a) == 1 || (a) == -1 ? gk_natural_power(a, (b)&1) : 0)
GK_INLINE u64 gk_natural_power(u64 base, u64 exponent) {
  u64 result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) result *= exponent % 2 ? base : 1;
  return result;
}

// Makes an index that came from data safe to use, and reports it if it was not.
GK_INLINE i64 gk_checked(i64 index, i64 size, i64 site, i64* status) {
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  if (__atomic_exchange_n(&status[0], site, __ATOMIC_RELAXED) == 0) status[1] = index, status[2] = size;
  return 0;
}

// ---- Memory, at any alignment. Only the first `n` lanes are touched; a load zeroes the rest ----

#define gk_read(T, p) ({ T element; __builtin_memcpy(&element, (const void*)(p), sizeof(T)); element; })
#ifndef gk_prefetch
#define gk_prefetch(p) __builtin_prefetch(p, 0, 2)
#endif
// For each cache line of a long read. A processor's own prefetcher stops at the end of a page.
#ifndef AHEADX
#define AHEADX 2048
#endif
#ifndef HINTX
#define HINTX 2
#endif
#define gk_stream(p) (AHEADX ? __builtin_prefetch((p) + AHEADX, 0, HINTX) : (void)0)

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

#define gk_select(mask, yes, no)                                   \
  ({                                                               \
    typedef __typeof__((yes) == (yes)) Bits;                       \
    const Bits chosen = __builtin_convertvector(mask, Bits);       \
    (__typeof__(yes))((chosen & (Bits)(yes)) | (~chosen & (Bits)(no))); \
  })
// NaN if either is.
#define gk_max(a, b) gk_select(((a) > (b)) | ((a) != (a)), a, b)
#define gk_min(a, b) gk_select(((a) < (b)) | ((a) != (a)), a, b)
// Of f32. `b` if either is NaN.
#ifndef gk_larger
#define gk_larger(a, b) ({ const vf32 gk_a = a, gk_b = b; gk_select(gk_a > gk_b, gk_a, gk_b); })
#endif
// The first `n` lanes of `a`, and the rest of `b`.
#define gk_first(n, a, b) ((n) == LANES ? (a) : gk_select(gk_lanes(i32) < (i32)(n), a, b))

// `beyond` is the result once every bit is shifted out.
#define gk_shift(T, x, direction, n, beyond)                    \
  gk_select(((n) >= 0) & ((n) < (T)(8 * sizeof(T))),            \
            (x) direction ((n) & (T)(8 * sizeof(T) - 1)), beyond)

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

// ---- Conversions ----

// Truncates and saturates, with NaN as 0. `end` is one past the highest value.
#define gk_truncate(T, x, lowest, highest, end)                                                 \
  gk_select((x) >= (end), gk_splat(T, highest),                                                 \
            gk_select((x) <= (lowest), gk_splat(T, lowest),                                     \
                      gk_convert(T, gk_select(((x) > (lowest)) & ((x) < (end)), x, (__typeof__(x)){0}))))

// NaN gives `low`.
#ifndef gk_bounded
#define gk_bounded(x, low, high) gk_select((x) > (high), high, gk_select((x) > (low), x, low))
#endif
// The same as gk_truncate, to i32, for bounds that an f32 holds exactly.
GK_INLINE vi32 gk_truncate_small(vf32 x, f32 lowest, f32 highest) {
  if (lowest < 0) x = gk_select(x == x, x, (vf32){0});
  return gk_convert(i32, gk_bounded(x, gk_splat(f32, lowest), gk_splat(f32, highest)));
}

#ifndef gk_widen_u8
#define gk_widen_u8(x) gk_convert(i32, x)
#define gk_widen_i8(x) gk_convert(i32, x)
#endif

GK_INLINE vi32 gk_from_bool(vu8 x) { return gk_widen_u8(x) != 0; }
GK_INLINE vu8 gk_to_bool(vi32 x) { return gk_convert(u8, x & 1); }

#ifndef gk_from_bf16
GK_INLINE vf32 gk_from_bf16(vu16 x) { return (vf32)(gk_convert(u32, x) << 16); }
#endif
GK_INLINE vu16 gk_to_bf16(vf32 x) {
  const vu32 bits = (vu32)x, rounded = bits + 0x7fff + (bits >> 16 & 1);
  return gk_convert(u16, gk_select(x != x, bits | 0x400000, rounded) >> 16);
}

#ifndef gk_from_f16
GK_INLINE vf32 gk_from_f16(vu16 x) {
  const vu32 bits = gk_convert(u32, x), size = bits & 0x7fff;
  const vu32 tiny = (vu32)(gk_convert(f32, (vi32)size) * 0x1p-24f);
  const vu32 normal = (size << 13) + (112 << 23), endless = normal + (112 << 23);
  const vu32 large = gk_select(size >= 0x7c00, endless, normal);
  return (vf32)((bits & 0x8000) << 16 | gk_select(size < 0x400, tiny, large));
}
#endif
#ifndef gk_to_f16
#define gk_to_f16(x) gk_portable_to_f16(x)
#endif
GK_INLINE vu16 gk_portable_to_f16(vf32 x) {
  const vu32 size = (vu32)x & 0x7fffffff;
  // Adding a half leaves just the bits of a subnormal at the bottom, rounded by the hardware.
  const vu32 tiny = (vu32)((vf32)size + 0.5f) - 0x3f000000;
  const vu32 normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  const vu32 endless = 0x7c00 | ((vu32)(x != x) & 0x200);
  const vu32 large = gk_select(size >= 143 << 23, endless, normal);
  return gk_convert(u16, ((vu32)x >> 16 & 0x8000) | gk_select(size < 113 << 23, tiny, large));
}

// ---- Functions. Those on f32 are within 4e-7 of the true value, relatively ----

#define gk_abs_f32(x) ((vf32)((vu32)(x) << 1 >> 1))
#define gk_abs_f64(x) ((vf64)((vu64)(x) << 1 >> 1))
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

#ifndef gk_scale_f32
// x * 2^n, in two steps, so that the result may be subnormal.
GK_INLINE vf32 gk_scale_f32(vf32 x, vf32 n) {
  const vi32 whole = gk_convert(i32, n), half = whole >> 1;
  return x * (vf32)((vu32)(half + 127) << 23) * (vf32)((vu32)(whole - half + 127) << 23);
}
#endif

#ifdef gk_exp_f32
#define gk_exp_near gk_exp_f32
#else
// For x from -104 to 89.
GK_INLINE vf32 gk_exp_near(vf32 x) {
  const vf32 n = x * 1.44269504f + 0x1.8p23f - 0x1.8p23f;
  const vf32 r = x - n * 0.693359375f + n * 2.12194440e-4f;
  const vf32 p = 0.499999934f + r * (0.166665206f + r * (0.0416683879f + r * (0.00836871545f + r * 0.00138146021f)));
  return gk_scale_f32(1.0f + r * (1.0f + r * p), n);
}

GK_INLINE vf32 gk_exp_f32(vf32 x) {
  // Masked scores land here in bulk, and underflowing is slow on some cores.
  const vi32 matters = ~(x < -104.0f);
  return (vf32)((vi32)gk_exp_near((vf32)((vi32)gk_select(x > 89.0f, gk_splat(f32, 89), x) & matters)) & matters);
}
#endif

// The exponential in a softmax. A mask of -100 would leave subnormal weights, and those take a
// hundred cycles to multiply.
GK_INLINE vf32 gk_weight_of(vf32 x) { return (vf32)((vi32)gk_exp_near(gk_select(x < -87.0f, (vf32){0}, x)) & ~(x < -87.0f)); }

// An odd function that is `curve` up to `limit`, and never exceeds 1.
GK_INLINE vf32 gk_saturated(vf32 x, vf32 curve, f32 limit) {
  const vf32 one = (vf32)(((vu32)x & 0x80000000) | 0x3f800000);
  return gk_select((x * x >= limit * limit) | (gk_abs_f32(curve) > 1.0f), one, curve);
}

#ifndef gk_erf_f32
GK_INLINE vf32 gk_erf_f32(vf32 x) {
  const vf32 u = x * x;
  const vf32 p = 1.12837911f + u * (0.190407053f + u * (0.0527488068f + u * (0.00376564334f + u * (0.000284883543f + u * 2.05008564e-06f))));
  const vf32 q = 1.0f + u * (0.502076626f + u * (0.11410936f + u * (0.0149692697f + u * (0.00116254238f + u * 3.80917409e-05f))));
  return gk_saturated(x, x * p / q, 3.92f);
}
#endif

#ifndef gk_tanh_f32
GK_INLINE vf32 gk_tanh_f32(vf32 x) {
  const vf32 u = x * x;
  const vf32 p = 1.0f + u * (0.133797184f + u * (0.00349403592f + u * (2.05835022e-05f + u * 1.33190978e-08f)));
  const vf32 q = 1.0f + u * (0.467130333f + u * (0.0258710776f + u * (0.000328309485f + u * 7.7620308e-07f)));
  return gk_saturated(x, x * p / q, 9.02f);
}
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

