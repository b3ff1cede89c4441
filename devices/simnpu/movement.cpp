// The ops that move elements without looking at them.
#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "ops.h"

namespace graft::simnpu {
namespace {

void fill_from(const Array& out, const Array& in, const View& view) { walk(view, Mover(out, in)); }

void put_at(const Array& out, const Array& in, const Ints& corner) {
  walk(part(out.shape, corner, in.shape),
       [move = Mover(out, in)](int64_t position, int64_t offset) { move(offset, position); });
}

void same_bytes(const Call& c) { std::memcpy(c.out.data, c.in[0].data, c.out.bytes()); }

void broadcast(const Call& c) { fill_from(c.out, c.in[0], stretched(c.in[0].shape, c.out.shape)); }

void transpose(const Call& c) {
  const Ints strides = dense(c.in[0].shape).strides;
  View view{c.out.shape};
  for (const int64_t axis : c.list("order")) view.strides.push_back(strides[axis]);
  fill_from(c.out, c.in[0], view);
}

void slice(const Call& c) {
  View view = part(c.in[0].shape, c.list("starts"), c.out.shape);
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    view.strides[axis] *= c.list("steps")[axis];
  fill_from(c.out, c.in[0], view);
}

void windows(const Call& c) {
  const Ints &steps = c.list("strides"), &dilations = c.list("dilations");
  Ints strides = dense(c.in[0].shape).strides;
  for (size_t i = 0, axis = strides.size() - steps.size(); i < steps.size(); ++i, ++axis) {
    strides.push_back(strides[axis] * dilations[i]);
    strides[axis] *= steps[i];
  }
  fill_from(c.out, c.in[0], {c.out.shape, strides});
}

void concat(const Call& c) {
  Ints corner(c.out.shape.size());
  for (const Array& piece : c.in) {
    put_at(c.out, piece, corner);
    corner[c.integer("axis")] += piece.shape[c.integer("axis")];
  }
}

void pad(const Call& c) {
  fill_from(c.out, c.in[1], stretched({}, c.out.shape));
  put_at(c.out, c.in[0], c.list("before"));
}

void gather(const Call& c) {
  const int64_t axis = c.integer("axis"), size = c.in[0].shape[axis];
  const Ints picks = read<int64_t>(c.in[1], c.out.shape);
  View view = stretched(c.in[0].shape, c.out.shape);
  const int64_t stride = std::exchange(view.strides[axis], 0);
  walk(view, [&, move = Mover(c.out, c.in[0])](int64_t position, int64_t offset) {
    move(position, offset + c.pick(picks[position], size) * stride);
  });
}

void iota(const Call& c) {
  Ints numbers(c.out.count());
  std::iota(numbers.begin(), numbers.end(), 0);
  c.give(numbers);
}

}  // namespace

const Ops& movement_ops() {
  static const Ops& ops = *new Ops{
      {"copy", same_bytes},
      {"bitcast", same_bytes},
      {"reshape", same_bytes},
      {"broadcast", broadcast},
      {"transpose", transpose},
      {"slice", slice},
      {"windows", windows},
      {"concat", concat},
      {"pad", pad},
      {"gather", gather},
      {"iota", iota},
      {"sizes", [](const Call& c) { c.give(c.list("contents")); }},
  };
  return ops;
}

}  // namespace graft::simnpu
