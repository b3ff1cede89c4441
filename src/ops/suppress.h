// Non-maximum suppression, the last step of a detector.
#pragma once

#include "ops/apply.h"

namespace graft {

/// The operands are boxes, f32 [lines, n, 4], each as its two least and two greatest coordinates;
/// i64 [lines], how many of a line's boxes are candidates; and an f32 scalar. Candidates are kept
/// in order, unless their intersection over union with a kept one is greater than the scalar. The
/// result, i64 [lines, count], has the positions of the first that are kept, and then -1.
struct Suppress {
  static const Op op;
  Shape count;  ///< One size.
};

Value suppress(Value boxes, Value candidates, Value threshold, const Size& count);

}  // namespace graft
