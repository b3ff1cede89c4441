#include "codegen/simd/tailored/winograd.h"

#include <algorithm>

#include "ops/check.h"
#include "ops/define.h"
#include "ops/movement.h"

namespace graft::simd {
namespace {

int64_t span_of(int64_t tile) { return tile + 2; }

std::vector<double> finite_points(int64_t tile) {
  std::vector<double> points = {0};
  for (const double point : winograd_points(tile)) points.insert(points.end(), {point, -point});
  return points;
}

/// [O, C, 3, 3] to [m + 2, m + 2, C, O].
struct WeightsOp {
  int64_t tile;

  Type infer(Symbols& /*symbols*/, const Type& w) const {
    return {w.dtype, {span_of(tile), span_of(tile), w.dim(1), w.dim(0)}};
  }

  // Loading waits for this, so the inner loops run over a block of filters.
  void evaluate(const Tensor& w, const Tensor& result) const {
    constexpr int64_t block = 16;
    using Block = std::array<double, block>;
    const std::vector<std::array<double, 3>> matrix = to_points(tile);
    const int64_t filters = w.shape()[0], channels = w.shape()[1];
    const auto mix = [](const std::array<double, 3>& by, const Block* taps) {
      Block sum;
      for (int64_t i = 0; i < block; ++i)
        sum[i] = by[0] * taps[0][i] + by[1] * taps[1][i] + by[2] * taps[2][i];
      return sum;
    };
    for (int64_t channel = 0; channel < channels; ++channel)
      for (int64_t first = 0; first < filters; first += block) {
        const int64_t count = std::min(block, filters - first);
        std::array<Block, 9> columns{};
        const float* from = static_cast<const float*>(w.data()) + (first * channels + channel) * 9;
        for (int64_t i = 0; i < count; ++i)
          for (int tap = 0; tap < 9; ++tap)
            columns[tap % 3 * 3 + tap / 3][i] = from[i * channels * 9 + tap];
        float* to = static_cast<float*>(result.data()) + channel * filters + first;
        for (const auto& down : matrix) {
          const std::array row = {mix(down, columns.data()), mix(down, &columns[3]),
                                  mix(down, &columns[6])};
          for (const auto& across : matrix) {
            std::copy_n(mix(across, row.data()).begin(), count, to);
            to += channels * filters;
          }
        }
      }
  }
};

/// The same as a product, for weights that change.
Value at_points(Value w, int64_t tile) {
  std::vector<double> numbers;
  for (const auto& down : to_points(tile))
    for (const auto& across : to_points(tile))
      for (int tap = 0; tap < 9; ++tap) numbers.push_back(down[tap / 3] * across[tap % 3]);
  const int64_t span = span_of(tile);
  const Value matrix = w.graph().constant(tensor_of(w.dtype(), {span * span, 9}, numbers));
  const Value taps = reshape(transpose(w, {1, 2, 3, 0}), {w.dim(1), 9, w.dim(0)});
  return transpose(reshape(matmul(matrix, taps), {w.dim(1), span, span, w.dim(0)}), {1, 2, 0, 3});
}

struct ConvOp : WinogradConv {
  Conv direct() const { return {{1, 1}, {1, 1}, before, after, 1}; }

  Type infer(Symbols& symbols, const Type& x, const Type& w) const {
    return Conv::op.infer(symbols, {Ints{1, 1}, Ints{1, 1}, before, after, int64_t{1}},
                          Types{x, {w.dtype, {w.dim(3), w.dim(2), 3, 3}}})[0];
  }

  Value decompose(Value x, Value w) const {
    const int64_t span = w.dim(0).constant();
    const Value back = x.graph().constant(tensor_of(w.dtype(), {3, span}, to_taps(span - 2)));
    return conv(x, matmul(matmul(back, transpose(w, {3, 2, 0, 1})), swap_axes(back, 0, 1)),
                direct());
  }
};

const Op weights_op = define_tailored<WeightsOp>("winograd_weights", Op::Kind::serial, "tile");

}  // namespace

const Op WinogradConv::op =
    define_tailored<ConvOp>("winograd_conv", Op::Kind::composite, "before", "after");

std::vector<std::array<double, 3>> to_points(int64_t tile) {
  const std::vector<double> points = finite_points(tile);
  std::vector<std::array<double, 3>> rows;
  for (const double point : points) {
    double divisor = 1;
    for (const double other : points) divisor *= other == point ? 1 : point - other;
    rows.push_back({1 / divisor, point / divisor, point * point / divisor});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

std::vector<double> to_taps(int64_t tile) {
  const std::vector<std::array<double, 3>> rows = to_points(tile);
  const size_t span = rows.size();
  std::vector<double> matrix(3 * span);
  matrix[0] = 1 / rows[0][0];
  matrix[span + 1] = 0.5 / rows[1][1];
  matrix[span + 2] = -matrix[span + 1];
  matrix.back() = 1;
  return matrix;
}

Value winograd_conv(Value x, Value weights, bool are_constant, const Conv& how, int64_t tile) {
  const Value points =
      are_constant ? apply_op(weights_op, {weights}, {tile}) : at_points(weights, tile);
  return apply_op(WinogradConv::op, {x, points}, {how.before, how.after});
}

}  // namespace graft::simd
