// Winograd's convolution F(m x m, 3 x 3): a tile of m x m pixels takes (m + 2)^2 products for each
// pair of channels, not 9 m^2.
#pragma once

#include <array>

#include "ops/contraction.h"

namespace graft::simd {

/// The polynomials are evaluated at 0, at plus and minus each of these, and at infinity. With the
/// usual 1 and 2, the rounding error of a 4 x 4 tile is several times as large.
inline std::vector<double> winograd_points(int64_t tile) {
  return tile == 2 ? std::vector{1.0} : std::vector{0.625, 1.5};
}

/// [m + 2, 3]: from a filter's taps to its values at the points.
std::vector<std::array<double, 3>> to_points(int64_t tile);
/// [3, m + 2], flat: back again.
std::vector<double> to_taps(int64_t tile);

/// Of x [N, C, H, W] and weights [m + 2, m + 2, C, O], at the points.
struct WinogradConv {
  static const Op op;
  Shape before, after;
};

/// The 3 x 3 convolution of `x` with `weights`, in tiles of 2 or of 4.
Value winograd_conv(Value x, Value weights, bool are_constant, const Conv& how, int64_t tile);

}  // namespace graft::simd
