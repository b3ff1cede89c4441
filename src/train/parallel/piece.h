// What one rank keeps of a tensor: a part along one axis, and of that a shard.
#pragma once

#include "base/tensor.h"

namespace graft {

struct Piece {
  Ints whole;
  int64_t axis = 0, groups = 1;  ///< See `Split`.
  int64_t part = 0, parts = 1;
  /// A shard is a run of the part's elements, as a vector. Zeros make all equally long.
  int64_t shard = 0, shards = 1;

  Ints part_shape() const;
  Ints shape() const;
  bool is_whole() const { return parts == 1 && shards == 1; }

  /// A copy.
  Tensor taken_from(const Tensor& all) const;
  void put_into(const Tensor& all, const Tensor& own) const;

  /// As a checkpoint stores it. Throws if the numbers make no sense.
  Tensor encoded() const;
  static Piece decoded(const Tensor& numbers);

  auto operator<=>(const Piece&) const = default;
};

}  // namespace graft
