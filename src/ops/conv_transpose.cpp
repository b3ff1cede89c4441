// With a stride of s, every s-th pixel of the result sees the same taps. So each such *phase* is a
// small convolution of the input as it is, and all of them are the filters of a single one.
#include "ops/conv_transpose.h"

#include "ops/check.h"
#include "ops/contraction.h"
#include "ops/conv_gradient.h"
#include "ops/define.h"
#include "ops/movement.h"

namespace graft {
namespace {

struct ConvTransposeOp : ConvTranspose {
  int64_t axes() const { return std::ssize(strides); }

  Size length(const Shape& x, const Shape& w, int64_t i) const {
    return (x[i + 2] - 1) * strides[i] + (w[i + 2] - 1) * dilations[i] + 1 - before[i] - after[i];
  }

  Type infer(Symbols& symbols, const Type& x, const Type& w) const {
    check::same_dtype(x, w);
    check::rank_at_least(x, 3);
    if (x.rank() != axes() + 2 || w.rank() != x.rank() || dilations.size() != strides.size() ||
        before.size() != strides.size() || after.size() != strides.size())
      throw bad_input("the weights {}, strides {}, dilations {} and padding {} do not suit {}", w,
                      strides, dilations, before, x);
    if (!is_static(w.shape)) throw bad_input("the weights {} must have a fixed shape", w);
    if (groups < 1 || w.dim(0).constant() % groups != 0 || !symbols.equal(x.dim(1), w.dim(0)))
      throw bad_input("the channels of {} do not match the weights {} in {} groups", x, w, groups)
          .remedy("check the shapes of the inputs: channels come second");
    Shape shape = {x.dim(0), w.dim(1) * groups};
    for (int64_t i = 0; i < axes(); ++i) {
      if (strides[i] < 1 || dilations[i] < 1 || w.dim(i + 2) == 0)
        throw bad_input("the window of {}, strides {} and dilations {} must all be positive", w,
                        strides, dilations);
      shape.push_back(length(x.shape, w.shape, i));
      if (symbols.less(before[i], 0) || symbols.less(x.dim(i + 2), 1) ||
          symbols.less(shape.back(), 1))
        throw bad_input("the padding {} and {} does not fit the result of {}", before, after, x);
    }
    return {x.dtype, shape};
  }

  /// [groups x phases x O / groups, C / groups, taps...], with the taps mirrored.
  Value filters(Value w) const {
    const Size depth = floor_div(w.dim(0), groups);
    Shape split = {groups, depth, w.dim(1)};
    Shape merged = {w.dim(1) * groups * count_of(strides), depth};
    Ints order = {0};
    for (int64_t i = 0; i < axes(); ++i) {
      if (strides[i] > 1) w = spread_out(w, i + 2, dilations[i]);
      const Size taps = ceil_div(w.dim(i + 2), strides[i]);
      w = extended(w, i + 2, taps * strides[i]);
      split.insert(split.end(), {taps, strides[i]});
      merged.push_back(taps);
      order.push_back(2 * i + 4);
    }
    w = reshape(w, split);
    order.insert(order.end(), {2, 1});
    for (int64_t axis = 3; axis < w.rank(); axis += 2) {
      w = reverse(w, axis);
      order.push_back(axis);
    }
    return reshape(transpose(w, order), merged);
  }

  /// Moves the phases from the channels into the image.
  Value interleaved(Value y, const Size& channels) const {
    if (count_of(strides) == 1) return y;
    Shape split = {y.dim(0), groups};
    split.insert(split.end(), strides.begin(), strides.end());
    split.push_back(channels);
    Shape merged = {y.dim(0), channels * groups};
    Ints order = {0, 1, axes() + 2};
    for (int64_t i = 0; i < axes(); ++i) {
      split.push_back(y.dim(i + 2));
      merged.push_back(y.dim(i + 2) * strides[i]);
      order.insert(order.end(), {axes() + 3 + i, i + 2});
    }
    return reshape(transpose(reshape(y, split), order), merged);
  }

  Value decompose(Value x, Value w) const {
    Symbols& symbols = x.graph().symbols();
    const Value phases = filters(w);
    Conv how{.strides = Ints(axes(), 1), .groups = groups};
    Shape starts = {0, 0};
    Shape shape = {x.dim(0), w.dim(1) * groups};
    for (int64_t i = 0; i < axes(); ++i) {
      how.dilations.push_back(strides[i] > 1 ? 1 : dilations[i]);
      const Size reach = (phases.dim(i + 2) - 1) * how.dilations[i];
      // Whole strides that would be cut off are not computed.
      const Size skipped = symbols.min(floor_div(before[i], strides[i]), reach);
      starts.push_back(before[i] - skipped * strides[i]);
      shape.push_back(length(x.shape(), w.shape(), i));
      const Size needed = ceil_div(starts.back() + shape.back(), strides[i]);
      how.before.push_back(reach - skipped);
      how.after.push_back(symbols.max(needed + skipped - x.dim(i + 2), 0));
    }
    return slice(interleaved(conv(x, phases, how), w.dim(1)), starts, shape, Ints(x.rank(), 1));
  }

  Values gradient(Value x, Value w, Value /*y*/, Value dy) const {
    Conv how{strides, dilations, before, after, groups};
    for (int64_t i = 0; i < axes(); ++i) {
      how.after[i] = x.graph().symbols().max(after[i], 0);
      dy = slice(dy, i + 2, 0, dy.dim(i + 2) + after[i] - how.after[i]);
    }
    return {conv(dy, w, how), conv_weight_gradient(dy, x, how, w.shape())};
  }
};

}  // namespace

const Op ConvTranspose::op = define<ConvTransposeOp>(
    "conv_transpose", Op::Kind::composite, "strides", "dilations", "before", "after", "groups");

Value conv_transpose(Value x, Value weights, const ConvTranspose& how) {
  return apply_op(ConvTranspose::op, {x, with_fixed_shape(weights)},
                  {how.strides, how.dilations, how.before, how.after, how.groups});
}

}  // namespace graft
