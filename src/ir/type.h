// What is known of a tensor before it is computed.
#pragma once

#include "base/format.h"
#include "ir/layout.h"
#include "ir/size.h"

namespace graft {

/// The shape is always the logical one. Only kernels and buffers care about the layout.
struct Type {
  DType dtype = DType::f32;
  Shape shape;
  Layout layout;

  int rank() const { return static_cast<int>(shape.size()); }
  /// A negative axis counts from the end. It refuses one that is missing, so that a translator need
  /// not check every rank.
  const Size& dim(int64_t axis) const;
  Size count() const { return product(shape); }
  Shape stored_shape() const { return layout.stored_shape(shape); }
  Size bytes() const { return ceil_div(product(stored_shape()) * bits(dtype), 8); }
  Size offset(const Index& index) const { return layout.offset(shape, index); }

  std::string str() const { return sformat("{}{}{}", dtype, shape, layout); }
  bool operator==(const Type&) const = default;
};

using Types = std::vector<Type>;

inline Type type_of(const Tensor& tensor) { return {tensor.dtype(), shape_of(tensor.shape())}; }

}  // namespace graft
