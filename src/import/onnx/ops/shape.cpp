// Ops that reshape, reorder or repeat all of a tensor's elements.
#include <algorithm>

#include "import/onnx/ops/common.h"

namespace graft::onnx {

Value repeat_each(Value x, int axis, const Size& times) {
  if (times == 1) return x;
  Shape stretched = x.shape();
  stretched.insert(stretched.begin() + axis + 1, times);
  Shape merged = x.shape();
  merged[axis] = merged[axis] * times;
  return reshape(broadcast(unsqueeze(x, {axis + 1}), stretched), merged);
}

namespace {

Value reshape_to(Call& c) {
  Symbols& symbols = c.symbols();
  const Value x = c[0];
  const Shape asked = c.sizes(1);
  const bool zero_copies = !c.flag("allowzero");
  Shape shape = asked;
  std::optional<size_t> inferred;
  // A copied axis counts on neither side, so that -1 has a meaning even if that axis is empty.
  Shape had = x.shape();
  Size given = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    // An entry that is the axis's own size means the same whether or not it is 0: no guard.
    if (zero_copies && i < had.size() &&
        (symbols.simplified(asked[i]) == symbols.simplified(had[i]) ||
         symbols.equal(asked[i], 0))) {
      shape[i] = std::exchange(had[i], 1);
    } else if (zero_copies && asked[i] == 0) {
      throw bad_input("the 0 in {} copies axis {}, which {} does not have", asked, i, x.type());
    } else if (symbols.less_equal(0, asked[i])) {
      given = given * asked[i];
    } else if (!inferred && symbols.equal(asked[i], -1)) {
      inferred = i;
    } else {
      throw bad_input("cannot reshape to {}: only one size may be negative, and only -1", asked);
    }
  }
  if (inferred) {
    given = symbols.simplified(given);
    if (given == 0) throw bad_input("cannot work out the -1 in {}, beside a size of 0", asked);
    shape[*inferred] = floor_div(symbols.simplified(product(had)), given);
  }
  return reshape(x, shape);
}

Value flatten_at(Call& c) {
  const Value x = c[0];
  int64_t axis = c.integer("axis", 1);
  if (axis != x.rank()) axis = normal_axis(axis, x.rank());
  return reshape(x, {product(dims(x, 0, axis)), product(dims(x, axis, x.rank()))});
}

Value drop_axes(Call& c) {
  const Value x = c[0];
  Ints axes = c.axes(1);
  if (axes.empty())
    for (int axis = 0; axis < x.rank(); ++axis)
      if (c.symbols().equal(x.dim(axis), 1)) axes.push_back(axis);
  return squeeze(x, axes);
}

Value insert_axes(Call& c) {
  if (!c.has("axes", 1)) throw bad_input("its axes are missing");
  return unsqueeze(c[0], c.axes(1));
}

Value permute(Call& c) {
  const Ints axes = axes_between(0, c[0].rank());
  return transpose(c[0], c.integers("perm", Ints(axes.rbegin(), axes.rend())));
}

/// Broadcasts both ways: a 1 in the shape leaves the axis as it is.
Value expand(Call& c) {
  const Values both = broadcastable({c[0], broadcast(scalar_like(c[0], 0), c.sizes(1))});
  return broadcast(both[0], check::broadcast(c.symbols(), both[0].shape(), both[1].shape()));
}

Value tile(Call& c) {
  const Value x = c[0];
  const Shape repeats = c.sizes(1);
  check_length("repeats", repeats, x.shape().size());
  Shape spaced, stretched, merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    spaced.insert(spaced.end(), {1, x.dim(axis)});
    stretched.insert(stretched.end(), {repeats[axis], x.dim(axis)});
    merged.push_back(repeats[axis] * x.dim(axis));
  }
  return reshape(broadcast(reshape(x, spaced), stretched), merged);
}

struct Blocks {
  Size batch, channels, height, width, side;
  bool channels_first;  // Whether a block's pixels are the inner part of the channel axis.

  explicit Blocks(Call& c)
      : side(c.integer("blocksize")), channels_first(c.choice("mode", {"DCR", "CRD"}) == "CRD") {
    const Value x = c[0];
    if (x.rank() != 4 || side.constant() < 1)
      throw bad_input("it needs 4 axes and a positive block size, not {} and {}", x.type(), side);
    batch = x.dim(0);
    channels = x.dim(1);
    height = x.dim(2);
    width = x.dim(3);
  }
};

Value depth_to_space(Call& c) {
  const auto [n, depth, h, w, b, channels_first] = Blocks(c);
  const Size channels = floor_div(depth, b * b);
  const Value x = channels_first
                      ? transpose(reshape(c[0], {n, channels, b, b, h, w}), {0, 1, 4, 2, 5, 3})
                      : transpose(reshape(c[0], {n, b, b, channels, h, w}), {0, 3, 4, 1, 5, 2});
  return reshape(x, {n, channels, h * b, w * b});
}

Value space_to_depth(Call& c) {
  const auto [n, channels, height, width, b, channels_first] = Blocks(c);
  const Size h = floor_div(height, b);
  const Size w = floor_div(width, b);
  const Value x = transpose(reshape(c[0], {n, channels, h, b, w, b}),
                            channels_first ? Ints{0, 1, 3, 5, 2, 4} : Ints{0, 3, 5, 1, 2, 4});
  return reshape(x, {n, channels * b * b, h, w});
}

constexpr Translator table[] = {
    {"DepthToSpace", depth_to_space},
    {"Expand", expand},
    {"Flatten", flatten_at},
    {"Reshape", reshape_to},
    {"SpaceToDepth", space_to_depth},
    {"Squeeze", drop_axes},
    {"Tile", tile},
    {"Transpose", permute},
    {"Unsqueeze", insert_axes},
};

}  // namespace

Translators shape_ops() { return table; }

}  // namespace graft::onnx
