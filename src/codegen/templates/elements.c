// ---- Primitives that serve every execution model: they also hold for vectors of one lane ----

GK_INLINE i64 gk_least(i64 a, i64 b) { return a < b ? a : b; }
GK_INLINE i64 gk_floor_div(i64 a, i64 b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
#define gk_quotient(a, b) ((b) == 0 ? 0 : (b) < 0 && (b) == -1 ? 0 - (u64)(a) : (u64)((a) / (b)))
#define gk_remainder(a, b) ((u64)(a) - (u64)(b)*gk_quotient(a, b))
#define gk_power(a, b) \
  ((b) >= 0 ? gk_natural_power(a, b) : (a) == 1 || (a) == -1 ? gk_natural_power(a, (b)&1) : 0)
GK_INLINE u64 gk_natural_power(u64 base, u64 exponent) {
  u64 result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) result *= exponent % 2 ? base : 1;
  return result;
}

// Makes an index that came from data safe to use, and reports it if it was not.
GK_INLINE i64 gk_checked(i64 index, i64 size, i64 site, GK_GLOBAL i64* status) {
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  if (gk_claim(status, site)) status[1] = index, status[2] = size;
  return 0;
}

// NaN if either is.
#define gk_max(a, b) gk_select(((a) > (b)) | ((a) != (a)), a, b)
#define gk_min(a, b) gk_select(((a) < (b)) | ((a) != (a)), a, b)

// Of elements at the positions i and j. NaN comes last, and positions break ties.
#define gk_sorts_below(a, b) (((a) < (b)) | (((a) == (a)) & ((b) != (b))))
#define gk_precedes(a, i, b, j) (gk_sorts_below(a, b) | (!gk_sorts_below(b, a) & ((i) < (j))))

// `beyond` is the result once every bit is shifted out.
#define gk_shift(T, x, direction, n, beyond)                                                     \
  gk_select(((n) >= 0) & ((n) < (T)(8 * sizeof(T))), (x)direction((n) & (T)(8 * sizeof(T) - 1)), \
            beyond)

// ---- Conversions ----

// Truncates and saturates, with NaN as 0. `end` is one past the highest value.
#define gk_truncate(T, x, lowest, highest, end)       \
  gk_select(                                          \
      (x) >= (end), gk_splat(T, highest),             \
      gk_select((x) <= (lowest), gk_splat(T, lowest), \
                gk_convert(T, gk_select(((x) > (lowest)) & ((x) < (end)), x, gk_zeros_like(x)))))

// NaN gives `low`.
#ifndef gk_bounded
#define gk_bounded(x, low, high) gk_select((x) > (high), high, gk_select((x) > (low), x, low))
#endif
// The same as gk_truncate, to i32, for bounds that an f32 holds exactly.
GK_INLINE vi32 gk_truncate_small(vf32 x, f32 lowest, f32 highest) {
  if (lowest < 0) x = gk_select(x == x, x, gk_zeros_like(x));
  return gk_convert(i32, gk_bounded(x, gk_splat(f32, lowest), gk_splat(f32, highest)));
}

#ifndef gk_widen_u8
#define gk_widen_u8(x) gk_convert(i32, x)
#define gk_widen_i8(x) gk_convert(i32, x)
#endif

GK_INLINE vi32 gk_from_bool(vu8 x) { return gk_mask(gk_widen_u8(x) != 0); }
GK_INLINE vu8 gk_to_bool(vi32 x) { return gk_convert(u8, x & 1); }

#ifndef gk_from_bf16
GK_INLINE vf32 gk_from_bf16(vu16 x) { return gk_bits(f32, gk_convert(u32, x) << 16); }
#endif
GK_INLINE vu16 gk_to_bf16(vf32 x) {
  const vu32 bits = gk_bits(u32, x), rounded = bits + 0x7fff + (bits >> 16 & 1);
  return gk_convert(u16, gk_select(x != x, bits | 0x400000, rounded) >> 16);
}

#ifndef gk_from_f16
GK_INLINE vf32 gk_from_f16(vu16 x) {
  const vu32 bits = gk_convert(u32, x), size = bits & 0x7fff;
  const vu32 tiny = gk_bits(u32, gk_convert(f32, gk_bits(i32, size)) * 0x1p-24f);
  const vu32 normal = (size << 13) + (112 << 23), endless = normal + (112 << 23);
  const vu32 large = gk_select(size >= 0x7c00, endless, normal);
  return gk_bits(f32, (bits & 0x8000) << 16 | gk_select(size < 0x400, tiny, large));
}
#endif
#ifndef gk_to_f16
#define gk_to_f16(x) gk_portable_to_f16(x)
#endif
GK_INLINE vu16 gk_portable_to_f16(vf32 x) {
  const vu32 size = gk_bits(u32, x) & 0x7fffffff;
  // Adding a half leaves just the bits of a subnormal at the bottom, rounded by the hardware.
  const vu32 tiny = gk_bits(u32, gk_bits(f32, size) + 0.5f) - 0x3f000000;
  const vu32 normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  const vu32 endless = 0x7c00 | (gk_bits(u32, gk_mask(x != x)) & 0x200);
  const vu32 large = gk_select(size >= 143 << 23, endless, normal);
  return gk_convert(u16,
                    (gk_bits(u32, x) >> 16 & 0x8000) | gk_select(size < 113 << 23, tiny, large));
}

// ---- Functions. Those on f32 are within 4e-7 of the true value, relatively ----

#define gk_abs_f32(x) gk_bits(f32, gk_bits(u32, x) << 1 >> 1)
#define gk_abs_f64(x) gk_bits(f64, gk_bits(u64, x) << 1 >> 1)

#ifndef gk_scale_f32
// x * 2^n, in two steps, so that the result may be subnormal.
GK_INLINE vf32 gk_scale_f32(vf32 x, vf32 n) {
  const vi32 whole = gk_convert(i32, n), part = whole >> 1;
  return x * gk_bits(f32, gk_bits(u32, part + 127) << 23) *
         gk_bits(f32, gk_bits(u32, whole - part + 127) << 23);
}
#endif

// x where the mask is set, and otherwise 0.
GK_INLINE vf32 gk_where(vi32 mask, vf32 x) { return gk_bits(f32, gk_bits(i32, x) & mask); }

#ifdef gk_exp_f32
#define gk_exp_near gk_exp_f32
#else
// For x from -104 to 89.
GK_INLINE vf32 gk_exp_near(vf32 x) {
  const vf32 n = x * 1.44269504f + 0x1.8p23f - 0x1.8p23f;
  const vf32 r = x - n * 0.693359375f + n * 2.12194440e-4f;
  const vf32 p =
      0.499999934f +
      r * (0.166665206f + r * (0.0416683879f + r * (0.00836871545f + r * 0.00138146021f)));
  return gk_scale_f32(1.0f + r * (1.0f + r * p), n);
}

GK_INLINE vf32 gk_exp_f32(vf32 x) {
  // Masked scores land here in bulk, and underflowing is slow on some cores.
  const vi32 matters = ~gk_mask(x < -104.0f);
  return gk_where(matters,
                  gk_exp_near(gk_where(matters, gk_select(x > 89.0f, gk_splat(f32, 89), x))));
}
#endif

// The exponential in a softmax. A mask of -100 would leave subnormal weights, and those take a
// hundred cycles to multiply.
GK_INLINE vf32 gk_weight_of(vf32 x) {
  const vi32 matters = ~gk_mask(x < -87.0f);
  return gk_where(matters, gk_exp_near(gk_where(matters, x)));
}

// An odd function that is `curve` up to `limit`, and never exceeds 1.
GK_INLINE vf32 gk_saturated(vf32 x, vf32 curve, f32 limit) {
  const vf32 one = gk_bits(f32, (gk_bits(u32, x) & 0x80000000) | 0x3f800000);
  return gk_select((x * x >= limit * limit) | (gk_abs_f32(curve) > 1.0f), one, curve);
}

#ifndef gk_erf_f32
GK_INLINE vf32 gk_erf_f32(vf32 x) {
  const vf32 u = x * x;
  const vf32 p =
      1.12837911f +
      u * (0.190407053f + u * (0.0527488068f +
                               u * (0.00376564334f + u * (0.000284883543f + u * 2.05008564e-06f))));
  const vf32 q =
      1.0f +
      u * (0.502076626f +
           u * (0.11410936f + u * (0.0149692697f + u * (0.00116254238f + u * 3.80917409e-05f))));
  return gk_saturated(x, x * p / q, 3.92f);
}
#endif

#ifndef gk_tanh_f32
GK_INLINE vf32 gk_tanh_f32(vf32 x) {
  const vf32 u = x * x;
  const vf32 p = 1.0f + u * (0.133797184f +
                             u * (0.00349403592f + u * (2.05835022e-05f + u * 1.33190978e-08f)));
  const vf32 q =
      1.0f + u * (0.467130333f + u * (0.0258710776f + u * (0.000328309485f + u * 7.7620308e-07f)));
  return gk_saturated(x, x * p / q, 9.02f);
}
#endif
