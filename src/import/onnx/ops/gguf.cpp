// The block formats of GGUF files, but for those with large codebooks.
#include <algorithm>

#include "import/onnx/ops/common.h"
#include "import/onnx/tensors.h"
#include "ops/gather.h"

namespace graft::onnx {
namespace {

/// Reads the fields of every block in turn. Each is [blocks, numbers].
class Fields {
 public:
  explicit Fields(Value blocks) : blocks_(blocks) {}

  Value bytes(int64_t count) {
    offset_ += count;
    return cast(slice(blocks_, 1, offset_ - count, count), DType::i32);
  }
  Value signed_bytes(int64_t count) { return (bytes(count) ^ 128) - 128; }

  /// Each run of `run` bytes holds as many codes in its lowest bits, the next ones above, and so
  /// on.
  Value codes(int64_t count, int64_t bits, int64_t run) {
    const Size rows = blocks_.dim(0);
    const Value shifts = cast(unsqueeze(iota(blocks_.graph(), 8 / bits), {1}), DType::i32) *
                         static_cast<double>(bits);
    const Value runs = reshape(bytes(count * bits / 8), {rows, count * bits / 8 / run, 1, run});
    return reshape((runs >> shifts) & ((1 << bits) - 1), {rows, count});
  }

  Value real(DType dtype = DType::f16) {
    Value word = bytes(1);
    for (int shift = 8; shift < bits(dtype); shift += 8) word = word | (bytes(1) << shift);
    return cast(bitcast(is_half(dtype) ? cast(word, DType::u16) : word, dtype), DType::f32);
  }

 private:
  Value blocks_;
  int64_t offset_ = 0;
};

Value real(Value x) { return cast(x, DType::f32); }

/// Stretches a number for each part of a block over that part's codes.
Value over(Value codes, Value parts) {
  return repeat_each(parts, 1, floor_div(codes.dim(1), parts.dim(1)));
}

Value scaled(Value codes, Value scales) { return over(codes, scales) * real(codes); }

Value looked_up(Value codes, const std::vector<double>& levels) {
  return take(codes.graph().constant(tensor_of(DType::f32, {std::ssize(levels)}, levels)), codes,
              0);
}

Value nonlinear(Value codes) {
  return looked_up(codes,
                   {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113});
}

/// 32 codes of 4 or 5 bits, with an offset of their own or else centred.
template <int bits, bool offset>
Value small_block(Fields& f) {
  const Value scale = f.real(), least = offset ? f.real() : Value();
  const Value high = bits == 5 ? f.codes(32, 1, 1) << 4 : Value();
  const Value low = f.codes(32, 4, 16), codes = high ? low | high : low;
  return offset ? scaled(codes, scale) + least : scaled(codes - (1 << (bits - 1)), scale);
}

/// Some have a sum after the scale, which decoding does not need.
template <DType scale_type, int64_t skipped, int64_t count>
Value byte_block(Fields& f) {
  const Value scale = f.real(scale_type);
  f.bytes(skipped);
  return scaled(f.signed_bytes(count), scale);
}

Value two_bit_block(Fields& f) {
  const Value both = f.bytes(16), codes = f.codes(256, 2, 32);
  const Value scales = f.real() * real(both & 15);
  return scaled(codes, scales) - over(codes, f.real() * real(both >> 4));
}

Value three_bit_block(Fields& f) {
  const Value high = f.codes(256, 1, 32), low = f.codes(256, 2, 32);
  const Value low_scales = f.codes(16, 4, 8), scales = low_scales | (f.codes(16, 2, 4) << 4);
  return scaled((low | (high << 2)) - 4, f.real() * real(scales - 32));
}

/// 256 codes of 4 or 5 bits, in eight parts with a scale and an offset of 6 bits each.
template <int bits>
Value large_block(Fields& f) {
  const Value scale = f.real(), offset = f.real();
  const Value scales = f.bytes(4), offsets = f.bytes(4), rest = f.bytes(4);
  const auto all_eight = [](Value first, Value low) {
    return real(concat({first & 63, low | (first >> 6 << 4)}, 1));
  };
  const Value high = bits == 5 ? f.codes(256, 1, 32) << 4 : Value();
  const Value low = f.codes(256, 4, 32), codes = high ? low | high : low;
  return scaled(codes, scale * all_eight(scales, rest & 15)) -
         over(codes, offset * all_eight(offsets, rest >> 4));
}

Value six_bit_block(Fields& f) {
  const Value low = f.codes(256, 4, 64), high = f.codes(256, 2, 32), scales = f.signed_bytes(16);
  return scaled((low | (high << 4)) - 32, f.real() * real(scales));
}

Value small_nonlinear_block(Fields& f) {
  const Value scale = f.real();
  return scaled(nonlinear(f.codes(32, 4, 16)), scale);
}

Value large_nonlinear_block(Fields& f) {
  const Value scale = f.real(), high = f.codes(8, 2, 1), low = f.codes(8, 4, 1);
  return scaled(nonlinear(f.codes(256, 4, 16)), scale * real((low | (high << 4)) - 32));
}

Value ternary_block(Fields& f) {
  const Value codes = f.codes(256, 2, 32);
  return scaled(codes - 1, f.real());
}

Value tiny_float_block(Fields& f) {
  const Value scale = pow(2, real(f.bytes(1) - 128));
  return scaled(
      looked_up(f.codes(32, 4, 16), {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}),
      scale);
}

struct Format {
  std::string_view name;
  int64_t count, bytes;  ///< Of a block.
  Value (*decode)(Fields&);
};

constexpr Format formats[] = {
    {"gguf:q4_0", 32, 18, small_block<4, false>},
    {"gguf:q4_1", 32, 20, small_block<4, true>},
    {"gguf:q5_0", 32, 22, small_block<5, false>},
    {"gguf:q5_1", 32, 24, small_block<5, true>},
    {"gguf:q8_0", 32, 34, byte_block<DType::f16, 0, 32>},
    {"gguf:q8_1", 32, 36, byte_block<DType::f16, 2, 32>},
    {"gguf:q2_k", 256, 84, two_bit_block},
    {"gguf:q3_k", 256, 110, three_bit_block},
    {"gguf:q4_k", 256, 144, large_block<4>},
    {"gguf:q5_k", 256, 176, large_block<5>},
    {"gguf:q6_k", 256, 210, six_bit_block},
    {"gguf:q8_k", 256, 292, byte_block<DType::f32, 0, 256>},
    {"gguf:iq4_nl", 32, 18, small_nonlinear_block},
    {"gguf:iq4_xs", 256, 136, large_nonlinear_block},
    {"gguf:tq2_0", 256, 66, ternary_block},
    {"gguf:mxfp4", 32, 17, tiny_float_block},
};

Value dequantise_packed(Call& c) {
  const Format* format = std::ranges::find(formats, c.text("format"), &Format::name);
  if (format == std::end(formats)) throw unsupported(sformat("format='{}'", c.text("format")));
  const Ints shape = c.integers("shape");
  const int64_t blocks = count_of(shape) / format->count;
  if (shape.empty() || shape.back() % format->count != 0 || c[0].dtype() != DType::u8)
    throw bad_input("{} does not hold {} in blocks of {}", c[0].type(), shape, format->count);
  Fields fields(reshape(c[0], {blocks, format->bytes}));
  return cast(reshape(format->decode(fields), shape_of(shape)),
              dtype_of(c.integer("output_dtype", 1)));
}

constexpr Translator table[] = {
    {"DequantizePacked", dequantise_packed},
};

}  // namespace

Translators gguf_ops() { return table; }

}  // namespace graft::onnx
