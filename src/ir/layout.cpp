#include "ir/layout.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace graft {
namespace {

Ints in_order(int rank) {
  Ints axes(static_cast<size_t>(rank));
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

Layout::Layout(Ints order, std::vector<Block> blocks)
    : order_(std::move(order)), blocks_(std::move(blocks)) {
  const int rank = static_cast<int>(order_.size());
  const Ints plain = in_order(rank);
  if (!std::ranges::is_permutation(order_, plain))
    throw bad_input("the layout {} does not name each axis once", order_);
  for (const Block& block : blocks_)
    if (block.axis < 0 || block.axis >= rank || block.size < 1 ||
        std::ranges::count(blocks_, block.axis, &Block::axis) > 1)
      throw bad_input("the layout {} cannot have a block of {} from axis {}", order_, block.size,
                      block.axis);
  if (blocks_.empty() && order_ == plain) order_.clear();
}

Layout Layout::with_innermost(int axis, int rank) {
  Ints order = in_order(rank);
  if (rank > 0) std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return Layout(std::move(order));
}

Ints Layout::order(int rank) const { return is_plain() ? in_order(rank) : order_; }

int Layout::innermost(int rank) const {
  if (!blocks_.empty()) return blocks_.back().axis;
  return is_plain() ? rank - 1 : static_cast<int>(order_.back());
}

Shape Layout::stored_shape(const Shape& shape) const {
  if (is_plain()) return shape;
  Shape outer = shape;
  for (const Block& block : blocks_) outer[block.axis] = ceil_div(shape[block.axis], block.size);
  Shape stored;
  for (const int64_t axis : order_) stored.push_back(outer[axis]);
  for (const Block& block : blocks_) stored.emplace_back(block.size);
  return stored;
}

Size Layout::offset(const Shape& shape, const Index& index) const {
  if (is_plain()) return flatten(index, shape);
  Index outer = index;
  for (const Block& block : blocks_) outer[block.axis] = floor_div(index[block.axis], block.size);
  Index stored;
  for (const int64_t axis : order_) stored.push_back(outer[axis]);
  for (const Block& block : blocks_) stored.push_back(floor_mod(index[block.axis], block.size));
  return flatten(stored, stored_shape(shape));
}

/// Each blocked axis has whole blocks and a tail, so the elements form 2^blocks strided boxes.
template <class Copy>
void Layout::for_each_box(const Tensor& plain, const Tensor& stored, Copy copy) const {
  const size_t rank = plain.shape().size();
  const Ints axes = order(static_cast<int>(rank));
  const Ints stored_strides = strides_of(stored.shape());
  for (unsigned tails = 0; tails < 1U << blocks_.size(); ++tails) {
    Ints box = plain.shape();
    Strided logical{plain, strides_of(plain.shape())};
    Strided physical{stored, stored_strides};
    for (size_t i = 0; i < rank; ++i) physical.strides[axes[i]] = stored_strides[i];
    for (size_t b = 0; b < blocks_.size(); ++b) {
      const auto [axis, size] = blocks_[b];
      const int64_t whole = plain.shape()[axis] / size;
      const bool tail = (tails >> b & 1) != 0;
      logical.strides.push_back(logical.strides[axis]);
      logical.strides[axis] *= size;
      box[axis] = tail ? 1 : whole;
      box.push_back(tail ? plain.shape()[axis] % size : size);
      logical.offset += tail ? whole * logical.strides[axis] : 0;
      physical.offset += tail ? whole * physical.strides[axis] : 0;
    }
    copy(logical, physical, box);
  }
}

void Layout::pack(const Tensor& plain, const Tensor& stored) const {
  if (stored.count() != plain.count()) std::memset(stored.data(), 0, stored.bytes());
  for_each_box(plain, stored, [](const Strided& logical, const Strided& physical, const Ints& box) {
    copy_strided(physical, logical, box);
  });
}

void Layout::unpack(const Tensor& stored, const Tensor& plain) const {
  for_each_box(plain, stored, copy_strided);
}

std::string Layout::str() const {
  if (is_plain()) return "";
  std::string text = "{" + join(order_, ",");
  for (const Block& block : blocks_) text += sformat(",{}:{}", block.axis, block.size);
  return text + "}";
}

}  // namespace graft
