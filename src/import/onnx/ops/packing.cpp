// Small codes packed into words. Both ways go through a stream of single bits.
#include <bit>

#include "import/onnx/ops/common.h"
#include "import/onnx/tensors.h"
#include "ops/reduce.h"

namespace graft::onnx {
namespace {

/// How many digits of which radix make one number.
struct Digits {
  int64_t radix, count;

  Value weights(Graph& graph) const { return pow(size_value(graph, radix), iota(graph, count)); }

  /// Along the last axis, with the least digit first. The last number is filled up with zeros.
  Value combined(Value digits) const {
    const Size numbers = ceil_div(digits.dim(-1), count);
    const Value groups = reshape(with_length(digits, -1, numbers * count, 0),
                                 joined(dims(digits, 0, digits.rank() - 1), {numbers, count}));
    return squeeze(sum(groups * weights(digits.graph()), {-1}), {-1});
  }

  /// The first `length` digits.
  Value separated(Value numbers, const Size& length) const {
    Graph& graph = numbers.graph();
    const Value digits = unsqueeze(numbers, {-1}) / weights(graph) % size_value(graph, radix);
    const Shape flat = joined(dims(numbers, 0, numbers.rank() - 1), {numbers.dim(-1) * count});
    return slice(reshape(digits, flat), -1, 0, length);
  }
};

struct Packing {
  Digits group{};    ///< The codes of a group,
  Digits stream{2};  ///< and its bits.
  int64_t axis;

  explicit Packing(Call& c) : axis(c.integer("axis", -1)) {
    if (c.has("bits")) {
      const int64_t bits = c.integer("bits");
      if (bits < 1 || bits > 8) throw bad_input("a code has 1 to 8 bits, not {}", bits);
      group = {int64_t{1} << bits, 1};
    } else {
      group = {c.integer("radix"), c.integer("group_size")};
    }
    Wide limit = 1;
    const bool sound = group.radix >= 2 && group.radix <= 256 && group.count >= 1;
    for (int64_t i = 0; sound && i < group.count && limit <= INT64_MAX; ++i) limit *= group.radix;
    if (!sound || limit > INT64_MAX)
      throw bad_input("cannot pack groups of {} codes of radix {}", group.count, group.radix);
    stream.count = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(limit - 1)));
  }

  Value flipped(Value x) const { return swap_axes(x, axis, -1); }
};

Digits word_of(DType dtype) {
  if (dtype != DType::u8 && dtype != DType::u32)
    throw bad_input("the words must be u8 or u32, not {}", dtype);
  return {2, bits(dtype)};
}

Value pack(Call& c) {
  const Packing how(c);
  const DType dtype = dtype_of(c.integer("output_type", 2));
  const Value groups = how.group.combined(cast(how.flipped(c[0]), DType::i64));
  const Value stream = how.stream.separated(groups, groups.dim(-1) * how.stream.count);
  return how.flipped(cast(word_of(dtype).combined(stream), dtype));
}

Value unpack(Call& c) {
  const Packing how(c);
  const Size count = c.size(1);
  const Value stream = word_of(c[0].dtype())
                           .separated(cast(how.flipped(c[0]), DType::i64),
                                      ceil_div(count, how.group.count) * how.stream.count);
  return how.flipped(cast(how.group.separated(how.stream.combined(stream), count), DType::u8));
}

constexpr Translator table[] = {
    {"Pack", pack},
    {"Unpack", unpack},
};

}  // namespace

Translators packing_ops() { return table; }

}  // namespace graft::onnx
