#include "codegen/simd/factors.h"

#include "codegen/scalars.h"
#include "codegen/simd/tailored/bytes.h"
#include "codegen/simd/tailored/lean.h"
#include "ops/check.h"
#include "ops/widening.h"

namespace graft::simd {
namespace {

const Size& depth_of(const Node& product) {
  return product.operands[1].dim(is_matmul(product) ? -2 : 1);
}

int64_t integer_pack(const Node& product) {
  if (product.is(byte_matmul) || product.is(byte_conv)) return 4;
  return is_widening(product) && product.type().dtype == DType::i32 ? 2 : 1;
}

}  // namespace

bool is_matmul(const Node& node) {
  return node.is(MatMul::op) || node.is(op::widening_matmul) || node.is(byte_matmul) ||
         node.is(LeanMatMul::op);
}

bool is_convolution(const Node& node) {
  return node.is(Conv::op) || node.is(op::widening_conv) || node.is(byte_conv) ||
         node.is(lean_conv);
}

Factors::Factors(const Node& product, const Target& target)
    : product_(product),
      pack_(product.operands[0].dtype() == DType::bf16 && target.multiplies_bf16() &&
                    floor_mod(depth_of(product), 2) == 0
                ? 2
                : integer_pack(product)) {}

bool Factors::fit(const Node& product) {
  return floor_mod(depth_of(product), integer_pack(product)) == 0;
}

DType Factors::left() const { return pack_ > 1 ? DType::i32 : product_.operands[0].dtype(); }
DType Factors::right() const { return pack_ > 1 ? DType::i32 : product_.operands[1].dtype(); }

int64_t Factors::per_element() const {
  return product_.is(LeanMatMul::op) ? product_.as<LeanMatMul>().per_byte : 1;
}

std::string Factors::sums(const std::string& vector) const {
  return sformat("(v{}){}", register_type(product_.type().dtype), vector);
}

std::string Factors::add_product() const {
  if (pack_ == 1) return "total + a * b";
  if (is_float(product_.type().dtype)) return "gk_add_bf16_pairs(total, a, b)";
  return pack_ == 4 ? "gk_add_quads(total, a, b)" : "gk_add_pairs(total, a, b)";
}

std::string Factors::unpack(Emitter& out, const Size& columns) const {
  std::string number = from_stored(right(), "stored");
  if (!is_lean(product_)) return sformat("return {};", number);
  if (!is_float(right()))
    number = sformat(per_element() == 2 ? "gk_convert(f32, {} >> (i32)(step % 2 * 4) & 15)"
                                        : "gk_convert(f32, {})",
                     converted(number, right(), DType::i32));

  const Size column = Size::index("column", columns), step = Size::index("step", INT32_MAX);
  const Size block = is_matmul(product_) ? floor_div(step, product_.as<LeanMatMul>().block) : 0;
  return out.fragment([&] {
    // The tables are padded as the panels are.
    out.across({column, "LANES"}, [&] {
      const auto at = [&](Value x) {
        return out.at(x, broadcast_index(x.shape(), {block, column}));
      };
      const std::string zero = at(product_.operands[2]), scale = at(product_.operands[3]);
      out.line("return ({} - {}) * {};", number, zero, scale);
    });
  });
}

Holes Factors::holes(Emitter& out, const Size& columns) const {
  const int64_t fill = product_.is(byte_conv) ? std::get<int64_t>(product_.attrs.back()) : 0;
  return {{"T", stored_type(left())},
          {"W", stored_type(right())},
          {"R", register_type(left())},
          {"S", register_type(is_float(product_.type().dtype) ? product_.type().dtype : left())},
          {"per_element", per_element()},
          {"widened", from_stored(left(), "stored")},
          {"unpack", unpack(out, columns)},
          {"add_product", add_product()},
          {"fill", fill == 0 ? "0" : sformat("[0 ... PADDING - 1] = (T){}", fill * 0x01010101)}};
}

}  // namespace graft::simd
