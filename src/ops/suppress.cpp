#include "ops/suppress.h"

#include <algorithm>

#include "ops/define.h"

namespace graft {
namespace {

struct Box {
  float top, left, bottom, right;

  float area() const { return (bottom - top) * (right - left); }
};

/// In single precision, as the threshold is, so that a tie is one on every device.
bool overlap(const Box& a, const Box& b, float threshold) {
  const Box both{std::max(a.top, b.top), std::max(a.left, b.left), std::min(a.bottom, b.bottom),
                 std::min(a.right, b.right)};
  return both.top < both.bottom && both.left < both.right &&
         both.area() / (a.area() + b.area() - both.area()) > threshold;
}

struct SuppressOp : Suppress {
  Type infer(Symbols& symbols, const Type& boxes, const Type& candidates,
             const Type& threshold) const {
    if (boxes.dtype != DType::f32 || boxes.rank() != 3 || !symbols.equal(boxes.dim(2), 4) ||
        candidates.dtype != DType::i64 || candidates.rank() != 1 ||
        !symbols.equal(candidates.dim(0), boxes.dim(0)) || threshold != Type{DType::f32})
      throw bad_input("it needs f32[lines,n,4], i64[lines] and f32[], not {}, {} and {}", boxes,
                      candidates, threshold);
    if (count.size() != 1 || symbols.less(count[0], 0))
      throw bad_input("it cannot keep {} boxes", join(count));
    return {DType::i64, {boxes.dim(0), count[0]}};
  }

  void evaluate(const Tensor& boxes, const Tensor& candidates, const Tensor& threshold,
                const Tensor& result) const {
    const std::vector<double> corners = elements<double>(boxes);
    const auto limit = static_cast<float>(elements<double>(threshold)[0]);
    const int64_t length = boxes.shape()[1];
    const int64_t most = count[0].constant();
    for (int64_t line = 0; const int64_t considered : integers(candidates)) {
      const auto box = [&](int64_t i) {
        const auto corner = [&](int k) {
          return static_cast<float>(corners[(line * length + i) * 4 + k]);
        };
        return Box{corner(0), corner(1), corner(2), corner(3)};
      };
      Ints kept;
      for (int64_t i = 0; i < std::min(considered, length) && std::ssize(kept) < most; ++i)
        if (std::ranges::none_of(kept, [&](int64_t j) { return overlap(box(j), box(i), limit); }))
          kept.push_back(i);
      kept.resize(static_cast<size_t>(most), -1);
      std::ranges::copy(kept, static_cast<int64_t*>(result.data()) + line++ * most);
    }
  }
};

}  // namespace

const Op Suppress::op = define<SuppressOp>("suppress", Op::Kind::serial, "count");

Value suppress(Value boxes, Value candidates, Value threshold, const Size& count) {
  return apply_op(Suppress::op, {boxes, candidates, threshold}, {Shape{count}});
}

}  // namespace graft
