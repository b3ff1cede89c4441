// What ONNX Runtime's optimisers and quantisers leave in a model, apart from attention.
#include "import/onnx/ops/common.h"
#include "import/onnx/ops/quantised.h"
#include "ops/contraction.h"
#include "ops/gather.h"
#include "ops/norm.h"
#include "ops/reduce.h"

namespace graft::onnx {
namespace {

Value plus_input(Call& c, size_t input, Value x) {
  return c.has(input) ? x + cast(c[input], x.dtype()) : x;
}

double epsilon_of(Call& c) { return c.real("epsilon", 1e-12F); }

template <bool centres>
Values skip_norm(Call& c) {
  const Value x = plus_input(c, centres ? 4 : 3, widened(c[0]) + widened(c[1]));
  const Value y = centres
                      ? layer_norm(x, widened(c[2]), c.has(3) ? widened(c[3]) : scalar_like(x, 0),
                                   -1, epsilon_of(c))
                      : rms_norm(x, widened(c[2]), -1, epsilon_of(c));
  const Value centre =
      centres ? mean(x, {-1}) : broadcast(scalar_like(x, 0), mean(x, {-1}).shape());
  return {cast(y, c[0].dtype()), centre,
          1 / sqrt(mean((x - centre) * (x - centre), {-1}) + epsilon_of(c)), cast(x, c[0].dtype())};
}

Values embed_and_norm(Call& c) {
  const Value tokens = c[0];
  if (tokens.rank() != 2) throw bad_input("the tokens need 2 axes, but are {}", tokens.type());
  Value x = widened(take(c[2], tokens, 0)) +
            widened(c.has(8) ? take(c[3], c[8], 0) : slice(c[3], 0, 0, tokens.dim(1)));
  c.ignore(4);
  if (c.has(1)) x = x + widened(take(c[4], c[1], 0));
  c.ignore("mask_index_type");
  const Value lengths = c.has(7) ? squeeze(sum(cast(equal(c[7], 1), DType::i32), {1}), {1})
                                 : broadcast(scalar(c.graph(), DType::i32, 0), {tokens.dim(0)});
  return {cast(layer_norm(x, widened(c[5]), widened(c[6]), -1, epsilon_of(c)), c[2].dtype()),
          lengths, cast(x, c[2].dtype())};
}

Value fused_matmul(Call& c) {
  const auto operand = [&](size_t input, std::string_view batch_flag, std::string_view flag) {
    Value x = c[input];
    if (c.flag(batch_flag)) {
      check::rank_at_least(x.type(), 3);
      Ints order = axes_between(1, x.rank());
      order.insert(order.end() - 1, 0);
      x = transpose(x, order);
    }
    return c.flag(flag) && x.rank() > 1 ? swap_axes(x, -1, -2) : x;
  };
  return matmul(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB")) *
         c.real("alpha", 1);
}

/// The codes in the bytes of the last axis, the lowest bits first.
Value unpacked(Value bytes, int64_t bits) {
  if (bits != 2 && bits != 4 && bits != 8) throw unsupported(sformat("bits={}", bits));
  if (bytes.dtype() != DType::u8 || bytes.rank() == 0)
    throw bad_input("it needs codes packed in bytes, not {}", bytes.type());
  if (bits == 8) return bytes;
  const Value shifts = cast(iota(bytes.graph(), 8 / bits), DType::u8) * static_cast<double>(bits);
  return reshape((unsqueeze(bytes, {-1}) >> shifts) & ((1 << bits) - 1),
                 joined(dims(bytes, 0, bytes.rank() - 1), {bytes.dim(-1) * (8 / bits)}));
}

/// Rows of codes, in blocks with one scale and one zero point each. `zeros` may be null, or packed.
Value dequantised_rows(Value codes, Value scales, Value zeros, int64_t bits, int64_t block) {
  if (block < 1) throw bad_input("its block size must be positive, not {}", block);
  const Shape rows = dims(scales, 0, scales.rank() - 1);
  const Size& blocks = scales.dim(-1);
  if (zeros && !is_float(zeros.dtype()))
    zeros = slice(unpacked(reshape(zeros, joined(rows, {ceil_div(blocks * bits, 8)})), bits), -1, 0,
                  blocks);
  const Quantised weights{
      reshape(with_length(unpacked(codes, bits), -1, blocks * block, 0),
              joined(rows, {blocks, block})),
      unsqueeze(scales, {-1}),
      zeros ? reshape(zeros, joined(rows, {blocks, 1})) : scalar_like(scales, 1 << (bits - 1))};
  return reshape(weights.real(), joined(rows, {blocks * block}));
}

Value matmul_bits(Call& c) {
  c.ignore("accuracy_level");  // It only allows a lower one.
  if (c.flag("weight_prepacked")) throw unsupported("weight_prepacked");
  const int64_t columns = c.integer("N");
  const auto rows = [&](Value x) {
    return reshape(x, {columns, floor_div(x.type().count(), columns)});
  };
  const Value weights = dequantised_rows(rows(c[1]), rows(c[2]), c.has(3) ? c[3] : Value(),
                                         c.integer("bits", 4), c.integer("block_size"));
  const Value y = matmul(widened(c[0]), swap_axes(slice(weights, 1, 0, c.integer("K")), 0, 1));
  return cast(plus_input(c, 5, y), c[0].dtype());
}

/// Only the rows that are picked get dequantised.
Value gather_blocks(Call& c) {
  const int rank = c[0].rank();
  if (normal_axis(c.integer("gather_axis", 0), rank) != 0 ||
      normal_axis(c.integer("quantize_axis", 1), rank) != rank - 1 || rank < 2)
    throw unsupported("gathering along any axis but the first, or blocks along any but the last");
  const auto picked = [&](size_t input) {
    return c.has(input) ? take(c[input], c[1], 0) : Value();
  };
  const int64_t bits = c.integer("bits", 4);
  const Value rows = dequantised_rows(picked(0), take(c[2], c[1], 0), picked(3), bits,
                                      c.integer("block_size", 128));
  return cast(slice(rows, -1, 0, c[0].dim(-1) * (8 / bits)), c[2].dtype());
}

Value dynamic_matmul(Call& c) {
  return plus_input(c, 4, real_product(quantise_dynamically(c[0]), quantised_input(c, 1, 2, 3)));
}

Value matmul_to_float(Call& c) {
  const Value y = real_product(quantised_input(c, 0, 2, 4, -2), quantised_input(c, 1, 3, 5));
  return cast(plus_input(c, 6, y), c[2].dtype());
}

Value quantised_gemm(Call& c) {
  const auto operand = [&](size_t input, std::string_view flag, int64_t axis) {
    Quantised x = quantised_input(c, input, input + 1, input + 2, c.flag(flag) ? 1 - axis : axis);
    for (Value* part : {&x.numbers, &x.scale, &x.zero})
      if (c.flag(flag) && *part && part->rank() > 0)
        *part = swap_axes(part->rank() == 1 ? unsqueeze(*part, {0}) : *part, 0, 1);
    return x;
  };
  const Quantised a = operand(0, "transA", 0), b = operand(3, "transB", 1);
  const Value y = cast(plus_input(c, 6, integer_product(a, b)), DType::f32) *
                  (a.scale * b.scale * c.real("alpha", 1));
  return c.has(7) ? quantise_as(c, y, 7, a.numbers.dtype()) : y;
}

template <const Op& op>
Value quantised_binary(Call& c) {
  const Value y =
      binary(op, quantised_input(c, 0, 1, 2).real(), quantised_input(c, 3, 4, 5).real());
  return quantise_as(c, y, 6, c[0].dtype());
}

template <Value formula(Call&, Value)>
Value quantised_unary(Call& c) {
  return quantise_as(c, formula(c, quantised_input(c, 0, 1, 2).real()), 3, c[0].dtype());
}

Value image_mean(Call& c, Value x) {
  return mean(x,
              c.flag("channels_last") ? axes_between(1, x.rank() - 1) : axes_between(2, x.rank()));
}
Value logistic(Call& /*c*/, Value x) { return sigmoid(x); }
Value leaky_relu(Call& c, Value x) { return leaky(x, c.real("alpha", 0.01)); }

Value quantised_concat(Call& c) {
  Values parts = {quantised_input(c, 2, 3, 4).real()};
  for (size_t i = 5; c.has(i); i += 3) parts.push_back(quantised_input(c, i, i + 1, i + 2).real());
  return quantise_as(c, concat(parts, c.integer("axis")), 0, c[2].dtype());
}

constexpr Translator table[] = {
    {"com.microsoft.BiasGelu", [](Call& c) { return gelu(c[0] + c[1], false); }},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul},
    {"com.microsoft.EmbedLayerNormalization", embed_and_norm},
    {"com.microsoft.FastGelu", [](Call& c) { return gelu(plus_input(c, 1, c[0]), true); }},
    {"com.microsoft.FusedMatMul", fused_matmul},
    {"com.microsoft.GatherBlockQuantized", gather_blocks},
    {"com.microsoft.Gelu", [](Call& c) { return gelu(c[0], false); }},
    {"com.microsoft.MatMulIntegerToFloat", matmul_to_float},
    {"com.microsoft.MatMulNBits", matmul_bits},
    {"com.microsoft.QGemm", quantised_gemm},
    {"com.microsoft.QLinearAdd", quantised_binary<op::add>},
    {"com.microsoft.QLinearConcat", quantised_concat},
    {"com.microsoft.QLinearGlobalAveragePool", quantised_unary<image_mean>},
    {"com.microsoft.QLinearLeakyRelu", quantised_unary<leaky_relu>},
    {"com.microsoft.QLinearMul", quantised_binary<op::mul>},
    {"com.microsoft.QLinearSigmoid", quantised_unary<logistic>},
    {"com.microsoft.QuickGelu",
     [](Call& c) { return c[0] * sigmoid(c[0] * c.real("alpha", 1.702F)); }},
    {"com.microsoft.SkipLayerNormalization", skip_norm<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_norm<false>},
};

}  // namespace

Translators microsoft_ops() { return table; }

}  // namespace graft::onnx
