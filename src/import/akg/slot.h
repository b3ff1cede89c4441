// A tensor of the kernel, while it is translated. Ops that mean something on logical elements
// work on those, so that padding never takes part; whichever form nothing reads is dead code.
#pragma once

#include <span>

#include "import/akg/desc.h"
#include "ir/graph.h"

namespace graft::akg {

/// A dense tensor's two forms are one value. A complex one has a last axis of 2.
struct Slot {
  Desc desc;
  Value stored;  ///< Its padding is zero, if it is known where that is.
  Value logical;
  Value mask;  ///< Set if there is padding that `desc` does not tell of: see padding.h.
  bool assigned = false;

  // These refuse a value that does not have the declared shape.
  static Slot of_stored(const Desc& desc, Value stored);
  static Slot of_logical(const Desc& desc, Value logical);

  /// Whether `logical` may include padding.
  bool is_vague() const { return desc.is_tiled() && !desc.ori_shape; }
};

/// The operands of an elementwise op, such that they broadcast to the logical form of its result.
/// If the result is tiled and lacks an `ori_shape`, it gets one from them where that is possible.
Values lined_up(std::span<const Slot> operands, Desc& result);

/// Cuts `axis` down to `size`, if it is longer.
Value trimmed(Value x, int64_t axis, int64_t size);

}  // namespace graft::akg
