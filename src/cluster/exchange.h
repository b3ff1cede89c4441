// One collective, as bytes see it.
#pragma once

#include <string>

#include "base/tensor.h"

namespace graft {

struct Exchange {
  /// Both are numbered as in plugin.h, which has no barrier.
  enum class Kind {
    broadcast,
    all_reduce,
    reduce,
    all_gather,
    reduce_scatter,
    all_to_all,
    send,
    receive,
    barrier
  };
  enum class Reduction { sum, max, min, product };

  Kind kind;
  Ints ranks;        ///< Of the group, in the job.
  int64_t self = 0;  ///< A position in `ranks`, as is the next.
  int64_t root = 0;  ///< Or the other end of a send or a receive.
  Reduction reduction = Reduction::sum;
  DType dtype = DType::u8;
  int64_t count = 0;  ///< Elements. Where a tensor has a part for each rank, of one part.

  int64_t bytes() const { return count * static_cast<int64_t>(element_bytes(dtype)); }
  bool reduces() const;
  /// "all_reduce (max) of 12 f32". Both ends of a send have the same.
  std::string title() const;
  /// By this rank, on a ring. A broadcast is counted as its mean over the ranks.
  int64_t bytes_sent() const;
};

const std::vector<std::string>& collective_names();
const std::vector<std::string>& reduction_names();

/// The elements of `to` become those of `a` and `b`, combined. It may be either.
void combine(Exchange::Reduction reduction, DType dtype, void* to, const void* a, const void* b,
             size_t count);

/// "rank 2", or "ranks 0, 3".
std::string name_ranks(const Ints& ranks);

}  // namespace graft
