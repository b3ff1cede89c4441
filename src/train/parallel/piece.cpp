#include "train/parallel/piece.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace graft {
namespace {

/// Calls `copy` for each run of bytes: where it lies in the whole and in the piece, and its length.
template <class Copy>
void for_each_run(const Piece& piece, DType dtype, Copy copy) {
  const int64_t count = count_of(piece.part_shape()), length = count_of(piece.shape());
  if (count == 0) return;
  const int64_t turns =
      piece.parts == 1
          ? 1
          : count_of({piece.whole.begin(), piece.whole.begin() + piece.axis}) * piece.groups;
  const int64_t run = count / turns, first = piece.shard * length;
  const size_t width = element_bytes(dtype);
  for (int64_t at = first, end = std::min(first + length, count); at < end;) {
    const int64_t some = std::min(run - at % run, end - at);
    copy(((at / run * piece.parts + piece.part) * run + at % run) * width, (at - first) * width,
         some * width);
    at += some;
  }
}

}  // namespace

Ints Piece::part_shape() const {
  Ints shape = whole;
  if (parts > 1) shape[axis] /= parts;
  return shape;
}

Ints Piece::shape() const {
  return shards == 1 ? part_shape() : Ints{ceil_div(count_of(part_shape()), shards)};
}

Tensor Piece::taken_from(const Tensor& all) const {
  Tensor own(all.dtype(), shape());
  if (shards > 1) std::memset(own.data(), 0, own.bytes());
  for_each_run(*this, all.dtype(), [&](size_t there, size_t here, size_t bytes) {
    std::memcpy(static_cast<char*>(own.data()) + here, bytes_of(all).data() + there, bytes);
  });
  return own;
}

void Piece::put_into(const Tensor& all, const Tensor& own) const {
  for_each_run(*this, all.dtype(), [&](size_t there, size_t here, size_t bytes) {
    std::memcpy(static_cast<char*>(all.data()) + there, bytes_of(own).data() + here, bytes);
  });
}

Tensor Piece::encoded() const {
  Ints numbers = {axis, groups, part, parts, shard, shards};
  numbers.insert(numbers.end(), whole.begin(), whole.end());
  return tensor_of_integers(DType::i64, {std::ssize(numbers)}, numbers);
}

Piece Piece::decoded(const Tensor& numbers) {
  const Ints n = integers(numbers);
  if (n.size() >= 6 && std::ranges::min(n) >= 0 &&
      std::ranges::max(std::span(n).first(6)) <= INT32_MAX) {
    Piece piece{{n.begin() + 6, n.end()}, n[0], n[1], n[2], n[3], n[4], n[5]};
    if (piece.groups > 0 && piece.part < piece.parts && piece.shard < piece.shards &&
        (piece.parts == 1 || (piece.axis < std::ssize(piece.whole) &&
                              piece.whole[piece.axis] % (piece.groups * piece.parts) == 0)))
      return piece;
  }
  throw bad_input("it is damaged: {} is no place in a tensor", n);
}

}  // namespace graft
