#include "ops/blockwise.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/contraction.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace graft {
namespace {

constexpr int64_t block = BlockMatMul::block;

/// Where a word's `i`th number starts.
int64_t shift_of(int64_t i) { return i % 4 * 8 + i / 4 * 4; }

struct BlockMatMulOp : BlockMatMul {
  static Type infer(Symbols& /*symbols*/, const Type& numbers, const Type& /*scales*/,
                    const Type& /*offsets*/, const Type& words, const Type& /*weight_scales*/) {
    return {DType::f32, {numbers.dim(0), words.dim(0)}};
  }

  Value decompose(Value numbers, Value scales, Value /*offsets*/, Value words,
                  Value weight_scales) const {
    const auto scaled = [&](Value whole, Value by) {
      const Value blocks = reshape(cast(whole, DType::f32), {by.dim(0), by.dim(1), block});
      return reshape(blocks * unsqueeze(cast(by, DType::f32), {2}), {by.dim(0), numbers.dim(1)});
    };
    Ints shifts;
    for (int64_t i = 0; i < 32 / bits; ++i) shifts.push_back(shift_of(i));
    const Value amounts =
        words.graph().constant(tensor_of_integers(DType::i32, {32 / bits}, shifts));
    const auto middle = static_cast<double>(zero());
    const Value weights = ((unsqueeze(words, {2}) >> amounts) & (2 * middle - 1)) - middle;
    return matmul(scaled(numbers, scales), swap_axes(scaled(weights, weight_scales), 0, 1));
  }
};

/// Rounds a matrix. Its scales and its words are two ops, so that each is folded straight into its
/// packed form.
struct Rounding : BlockMatMul {
  using Block = std::array<double, block>;

  /// Calls `take` with the position, the weights and the scale of each block.
  template <class Take>
  void each_block(const Tensor& matrix, Take take) const {
    const int64_t depth = matrix.shape()[1], size = graft::bits(matrix.dtype()) / 8;
    for (int64_t row = 0, position = 0; row < matrix.shape()[0]; ++row)
      for (int64_t start = 0; start < depth; start += block) {
        Block weights{};
        read_elements(matrix.dtype(), bytes_of(matrix).data() + (row * depth + start) * size,
                      std::span(weights).first(std::min(block, depth - start)));
        take(position++, weights, scale_of(weights));
      }
  }

  /// The weight that is furthest from 0 gets the lowest number, since that has no opposite.
  double scale_of(const Block& weights) const {
    double low = 0, high = 0, spoiled = 0;
    for (const double weight : weights)
      low = std::min(low, weight), high = std::max(high, weight), spoiled += weight * 0;
    double scale = (high > -low ? high : low) / static_cast<double>(-zero()) + spoiled;
    uint16_t half = 0;
    write_elements(DType::f16, &half, std::span<const double>(&scale, 1));
    read_elements(DType::f16, &half, std::span(&scale, 1));
    return scale;
  }
};

struct BlockScales : Rounding {
  static Type infer(Symbols& /*symbols*/, const Type& matrix) {
    return {DType::f16, {matrix.dim(0), ceil_div(matrix.dim(1), block)}};
  }
  void evaluate(const Tensor& matrix, const Tensor& result) const {
    std::vector<double> scales(result.count());
    each_block(matrix, [&](int64_t at, const Block& /*weights*/, double by) { scales[at] = by; });
    assign(result, scales);
  }
};

struct BlockWords : Rounding {
  Type infer(Symbols& /*symbols*/, const Type& matrix) const {
    return {DType::i32, {matrix.dim(0), ceil_div(matrix.dim(1), block) * bits}};
  }
  void evaluate(const Tensor& matrix, const Tensor& result) const {
    const int64_t per_word = 32 / bits;
    const auto middle = static_cast<double>(zero());
    each_block(matrix, [&](int64_t at, const Block& weights, double scale) {
      const double inverse = scale != 0 ? 1 / scale : 0;
      for (int64_t word = 0; word < bits; ++word) {
        uint32_t packed = 0;
        for (int64_t i = 0; i < per_word; ++i) {
          // In this order, NaN gives 0.
          const double number =
              std::max(0.0, weights[word * per_word + i] * inverse + middle + 0.5);
          packed |= static_cast<uint32_t>(std::min(number, 2 * middle - 1)) << shift_of(i);
        }
        static_cast<uint32_t*>(result.data())[at * bits + word] = packed;
      }
    });
  }
};

const Op block_scales = define_tailored<BlockScales>("block_scales", Op::Kind::serial, "bits");
const Op block_words = define_tailored<BlockWords>("block_words", Op::Kind::serial, "bits");

}  // namespace

const Op BlockMatMul::op = [] {
  OpTraits op = define_tailored<BlockMatMulOp>("block_matmul", Op::Kind::composite, "bits");
  op.stored_operands = {4};
  return op;
}();

Value block_matmul(Value x, const Values& matrices, int64_t bits) {
  const Size &rows = x.dim(0), blocks = ceil_div(x.dim(1), block);
  const Value parts = reshape(extended(x, 1, blocks * block), {rows, blocks, block});
  const Value scales = maximum(max(abs(parts), {2}), 1e-30) * (1.0 / 127);
  const Value numbers = round(parts * (1 / scales));
  const Value offsets = sum(numbers, {2}) * -static_cast<double>(BlockMatMul{bits}.zero());
  Values words, weight_scales;
  for (const Value matrix : matrices) {
    words.push_back(apply_op(block_words, {matrix}, {bits}));
    weight_scales.push_back(apply_op(block_scales, {matrix}, {bits}));
  }
  return apply_op(
      BlockMatMul::op,
      {reshape(cast(numbers, DType::i8), {rows, blocks * block}), squeeze(scales, {2}),
       squeeze(cast(offsets, DType::i32), {2}), concat(words, 0), concat(weight_scales, 0)},
      {bits});
}

}  // namespace graft
