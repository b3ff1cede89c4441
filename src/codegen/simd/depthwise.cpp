// Convolutions in which each channel has one filter of its own.
#include <algorithm>

#include "codegen/scalars.h"
#include "codegen/simd/anchors.h"
#include "codegen/simd/emitter.h"
#include "ops/widening.h"

namespace graft::simd {
namespace {

constexpr std::string_view pattern =
#include "depthwise.c.inc"
    ;

/// The taps of the last axis are unrolled, and a pointer for each line is on the stack.
constexpr int64_t most_taps = 64, most_lines = 64;
/// The multiplications in a task.
constexpr int64_t grain = 1 << 16;

bool is_depthwise(const Node& node) {
  if (!node.is(Conv::op) && !(node.is(op::widening_conv) && is_float(node.type().dtype)))
    return false;
  const Value w = node.operands[1];
  const int64_t taps = w.dim(-1).constant();
  return w.dim(0) == node.as<Conv>().groups && w.dim(0) != 1 && w.dim(1) == 1 &&
         taps <= most_taps &&
         w.type().count().constant() <= w.dim(0).constant() * taps * most_lines;
}

Terms depthwise_terms(const Node& node, const Target& /*target*/) {
  const int rank = node.type().rank();
  const Layout channels_last = Layout::with_innermost(1, rank);
  return {{{channels_last, true}, {Layout::with_innermost(0, rank)}}, {channels_last}};
}

Recipe generate_depthwise(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const auto conv = node.as<Conv>();
  const Value x = node.operands[0];
  const Value w = node.operands[1];
  const Size& width = node.type().dim(-1);
  const int64_t taps = w.dim(-1).constant();
  const int64_t pixels =
      width.is_constant() && width.constant() % 7 == 0 && width.constant() % 4 != 0 ? 7 : 4;

  Ints offsets;
  Ints columns;
  for (int64_t p = 0; p < pixels; ++p)
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t offset = p * conv.strides.back() + tap * conv.dilations.back();
      columns.push_back(std::ranges::find(offsets, offset) - offsets.begin());
      if (columns.back() == std::ssize(offsets)) offsets.push_back(offset);
    }

  Shape rows(node.type().shape.begin(), node.type().shape.end() - 1);
  rows.erase(rows.begin() + 1);
  const Shape lines(w.shape().begin() + 2, w.shape().end() - 1);
  const Size channel = Size::index("channel", w.dim(0));
  const Index row = unflatten(Size::index("row", product(rows)), rows);
  const Index line = unflatten(Size::index("line", product(lines)), lines);
  Index result = row;
  result.insert(result.begin() + 1, channel);
  result.push_back(Size::index("pixel", width));

  Emitter out(region, target, result);
  const std::string find_pixel = out.fragment([&] {
    Index from = {row[0], 0};
    for (size_t i = 0; i < lines.size(); ++i)
      from.push_back(row[i + 1] * conv.strides[i] + line[i] * conv.dilations[i] - conv.before[i]);
    from.push_back(Size::index("x", x.dim(-1)));
    std::vector<std::string> tests;
    for (int axis = 2; axis < x.rank(); ++axis)
      tests.push_back(
          sformat("((u64)({}) < {})", out.integer(from[axis]), out.invariant(x.dim(axis))));
    out.line("input[line][c] = {} ? {} : zeros;", join(tests, " & "),
             out.pointer(out.address(x, from)));
  });
  const std::string epilogue = out.epilogue({channel, "active"}, "total[p]");

  const int64_t line_count = product(lines).constant();
  return out.finish(pattern,
                    {{"T", stored_type(x.dtype())},
                     {"R", register_type(x.dtype())},
                     {"widened", from_stored(x.dtype(), "stored")},
                     {"pixels", pixels},
                     {"lines", line_count},
                     {"taps", taps},
                     {"columns", offsets.size()},
                     {"channels", w.dim(0)},
                     {"offset_of", join(offsets)},
                     {"column_of", join(columns)},
                     {"rows", out.invariant(product(rows))},
                     {"width", out.invariant(width)},
                     {"stride", conv.strides.back()},
                     {"before", out.invariant(conv.before.back())},
                     {"unroll_lines", line_count * taps <= 9 ? "GK_UNROLL" : "GK_ROLLED"},
                     {"weights", out.pointer(out.address(w, Index(w.shape().size(), 0)))},
                     {"find_pixel", find_pixel},
                     {"epilogue", epilogue}},
                    ceil_div(node.type().count() * line_count * taps, grain));
}

}  // namespace

const Anchor depthwise_anchor = {is_depthwise, depthwise_terms, generate_depthwise};

}  // namespace graft::simd
