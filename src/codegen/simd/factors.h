// How the numbers of a product's operands are stored, and how a kernel multiplies them.
#pragma once

#include "codegen/simd/emitter.h"

namespace graft::simd {

/// Whether it is a matmul or a convolution, of whatever numbers.
bool is_matmul(const Node& node);
bool is_convolution(const Node& node);

class Factors {
 public:
  Factors(const Node& product, const Target& target);

  /// Integers must fill their packs, whatever the target.
  static bool fit(const Node& product);

  /// Some instructions go through the depth in packs of this many, each of which fills one i32.
  int64_t pack() const { return pack_; }
  /// Of an element of the left operand, or a pack, and the same for the right one.
  DType left() const;
  DType right() const;
  /// How many rows of the right operand share one of its elements.
  int64_t per_element() const;

  /// What the template needs to know of all this.
  Holes holes(Emitter& out, const Size& columns) const;
  /// `vector`, from the template's sums, in the type of the result.
  std::string sums(const std::string& vector) const;

 private:
  std::string add_product() const;
  std::string unpack(Emitter& out, const Size& columns) const;

  const Node& product_;
  int64_t pack_;
};

}  // namespace graft::simd
