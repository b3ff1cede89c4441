// How a tensor's elements are arranged in memory.
#pragma once

#include <string>

#include "ir/size.h"

namespace graft {

/// An order of the axes, after which come blocks cut from some of them. NHWC is {0,2,3,1}; nChw16c
/// is {0,1,2,3} with a block of 16 from axis 1. The default is row-major, or "plain".
/// A last block is padded to its full size: always with zeros.
class Layout {
 public:
  struct Block {
    int axis;
    int64_t size;
    bool operator==(const Block&) const = default;
  };

  Layout() = default;
  explicit Layout(Ints order, std::vector<Block> blocks = {});
  /// Row-major, except that `axis` comes last.
  static Layout with_innermost(int axis, int rank);

  bool is_plain() const { return order_.empty(); }
  Ints order(int rank) const;
  const std::vector<Block>& blocks() const { return blocks_; }
  /// The axis along which neighbours are adjacent in memory.
  int innermost(int rank) const;

  /// The shape of the row-major array that holds the elements, padding included.
  Shape stored_shape(const Shape& shape) const;
  /// In elements.
  Size offset(const Shape& shape, const Index& index) const;

  /// Copies between a plain tensor and one of the stored shape.
  void pack(const Tensor& plain, const Tensor& stored) const;
  void unpack(const Tensor& stored, const Tensor& plain) const;

  /// "{0,1,2,3,1:16}"; empty if plain.
  std::string str() const;
  bool operator==(const Layout&) const = default;

 private:
  template <class Copy>
  void for_each_box(const Tensor& plain, const Tensor& stored, Copy copy) const;

  Ints order_;
  std::vector<Block> blocks_;
};

}  // namespace graft
