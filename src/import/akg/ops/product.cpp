// Matrix products, convolution and attention.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "import/akg/call.h"
#include "import/akg/padding.h"
#include "import/akg/tiling.h"
#include "import/akg/translators.h"
#include "ops/check.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/paged.h"
#include "ops/reduce.h"
#include "ops/widening.h"

namespace graft::akg {
namespace {

/// A bias is added before the sums are rounded.
bool widens(const Call& call) {
  const bool has_bias = call.operands().size() == 3;
  return is_half(call[0].dtype()) && call[0].dtype() == call[1].dtype() &&
         (call.result.dtype == DType::f32 || (has_bias && is_half(call.result.dtype)));
}

/// Sums are taken in f32, and must not pass through a half on their way to a wider result.
Value factor(const Call& call, Value x) {
  if (widens(call)) return x;
  const DType wanted = call.result.dtype;
  const bool differ = call[0].dtype() != call[1].dtype();
  if (!is_float(x.dtype()) || !is_float(wanted)) return cast(x, wanted);
  return cast(x, std::max({x.dtype(), wanted, differ ? DType::f32 : wanted}));
}

int64_t panel_width(const Kernel& kernel) {
  constexpr std::pair<std::string_view, int64_t> widths[] = {
      {"sse", 12}, {"neon", 12}, {"avx", 24}, {"avx2", 24}, {"avx512", 48}};
  for (const auto& [feature, width] : widths)
    if (feature == kernel.feature) return width;
  throw bad_input("pack_b depends on the CPU's feature, which is '{:.60}'", kernel.feature)
      .remedy("set target_info.feature to sse, neon, avx, avx2 or avx512");
}

/// A matrix whose bytes are panels of columns, one after another, with a narrower one last.
Value from_panels(Value packed, int64_t width) {
  if (packed.rank() != 2) throw bad_input("pack_b needs a matrix, not {}", packed.type());
  const int64_t rows = packed.dim(0).constant(), columns = packed.dim(1).constant();
  const Value flat = reshape(packed, {rows * columns});
  auto panels = [&](int64_t first, int64_t count, int64_t across) {
    const Value run = slice(flat, 0, rows * first, count * rows * across);
    return reshape(swap_axes(reshape(run, {count, rows, across}), 0, 1), {rows, count * across});
  };
  const int64_t rest = columns % width;
  if (columns <= width) return packed;
  const Value whole = panels(0, columns / width, width);
  return rest == 0 ? whole : concat({whole, panels(columns - rest, 1, rest)}, 1);
}

/// Older files give the format of an operand only as an attribute of the op.
Slot matrix(const Call& call, size_t i, std::string_view attribute) {
  Desc desc = call.slot(i).desc;
  const std::optional<JsonValue> format = call.find(attribute);
  if (desc.is_tiled() || desc.shape.size() < 4 || !format) return call.slot(i);
  desc.format = read_format(*format);
  Slot tiled = Slot::of_stored(desc, call[i]);
  tiled.mask = call.slot(i).mask;
  return tiled;
}

/// Which of an operand's rows or columns hold any element. `inner` is the axis that is summed.
Value mask_of_lines(const Slot& x, bool transposed, int64_t inner) {
  const Value mask = unpack(mask_of(x), x.desc);
  return max(transposed ? swap_axes(mask, -1, -2) : mask, {inner});
}

Value matrix_product(Call& call) {
  const Slot left = matrix(call, 0, "left_format"), right = matrix(call, 1, "right_format");
  Value a = left.logical, b = right.logical;
  for (const Value x : {a, b}) check::rank_at_least(x.type(), 2);
  const bool on_cpu = call.kernel.process.empty() || call.kernel.process == "cpu";
  if (call.flag("pack_b") && on_cpu) b = from_panels(b, panel_width(call.kernel));
  if (call.flag("transpose_a")) a = swap_axes(a, -1, -2);
  if (call.flag("transpose_b")) b = swap_axes(b, -1, -2);

  // Where one side's padding is known, the other's has to be the same.
  auto unpadded = [](Value x, int64_t axis, const Size& size) {
    const bool is_padding = x.dim(axis) == round_up(size.constant(), 16);
    return is_padding ? trimmed(x, axis, size.constant()) : x;
  };
  if (left.is_vague()) a = unpadded(a, -1, b.dim(-2));
  if (right.is_vague()) b = unpadded(b, -2, a.dim(-1));
  if (const auto& known = call.result.ori_shape; known && known->size() >= 2) {
    if (left.is_vague()) a = unpadded(a, -2, known->end()[-2]);
    if (right.is_vague()) b = unpadded(b, -1, known->back());
  }
  const bool has_bias = call.operands().size() == 3;
  if (has_bias && right.is_vague() && call[2].dim(-1) != 1) b = unpadded(b, -1, call[2].dim(-1));

  Value y = (widens(call) ? widening_matmul : matmul)(factor(call, a), factor(call, b));
  if (has_bias) {
    const Value bias = cast(call[2], y.dtype());
    y = y + unpadded(bias, -1, y.dim(-1));
  }
  if (left.mask || right.mask)
    call.mask =
        trimmed(mask_of_lines(left, call.flag("transpose_a"), -1), -2, y.dim(-2).constant()) *
        trimmed(mask_of_lines(right, call.flag("transpose_b"), -2), -1, y.dim(-1).constant());
  Desc& result = call.result;
  if (left.desc.is_tiled() && !result.is_tiled() && std::ssize(result.shape) == y.rank() + 2)
    result.format = Format::fractal_nz;
  return y;
}

Value convolution(Call& call) {
  auto last_two = [&](std::string_view attribute) -> Ints {
    const Ints list = call.integers(attribute, Ints{1});
    if (list.empty()) throw call.at(attribute).mistaken_for("at least one number");
    return {list.end()[list.size() > 1 ? -2 : -1], list.back()};
  };
  for (const Value x : call.operands())
    if (x.rank() != 4 || x.dim(3) == 0)
      throw bad_input("it needs NHWC data and an OHWI filter, not {}", x.type());
  const std::string_view padding = call.find("pad_list") ? "pad_list" : "pad";
  Ints sides = call.integers(padding, Ints{0});
  if (sides.size() == 1) sides.resize(4, Ints(sides)[0]);
  if (sides.size() != 4) throw call.at(padding).mistaken_for("top, bottom, left and right");
  auto channels_first = [&](Value x) { return transpose(factor(call, x), {0, 3, 1, 2}); };
  const Value y = (widens(call) ? widening_conv : conv)(
      channels_first(call[0]), channels_first(call[1]),
      {.strides = last_two("stride"),
       .dilations = last_two("dilation"),
       .before = {sides[0], sides[2]},
       .after = {sides[1], sides[3]},
       .groups = floor_div(call[0].dim(3), call[1].dim(3)).constant()});
  return transpose(y, {0, 2, 3, 1});
}

/// The mask is as long as the longest context, which need not fill its last block.
Value position_bias(const Call& call, DType dtype) {
  if (call.operands().size() < 6) return scalar(call.graph, dtype, 0);
  if (call[5].rank() != 4 || call[1].rank() != 4 || call[3].rank() != 2)
    throw bad_input("the mask {}, the cache {} and the table {} must have 4, 4 and 2 axes",
                    call[5].type(), call[1].type(), call[3].type());
  const Size positions = call[3].dim(1) * call[1].dim(1);
  const Value mask = trimmed(squeeze(cast(call[5], dtype), {2}), -1, positions.constant());
  return pad(mask, scalar_like(mask, 0), {0, 0, 0}, {0, 0, positions - mask.dim(-1)});
}

Value attention_over_pages(Call& call) {
  const Value q = call[0];
  const double scale = call.find("scale_value") ? call.at("scale_value").number()
                                                : 1 / std::sqrt(q.dim(-1).constant());
  return paged_attention(q, cast(call[1], q.dtype()), cast(call[2], q.dtype()), call[3], call[4],
                         position_bias(call, q.dtype()), scale);
}

}  // namespace

Translators product_ops() {
  static const Translator table[] = {
      {"MatMul", {2, 3}, View::logical, matrix_product},
      {"BatchMatMul", {2, 3}, View::logical, matrix_product},
      {"Conv2D", {2}, View::stored, convolution},
      {"PagedAttention", {5}, View::stored, attention_over_pages},
      {"PagedAttentionMask", {6}, View::stored, attention_over_pages},
  };
  return table;
}

}  // namespace graft::akg
