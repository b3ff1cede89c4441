// Following padding where no `ori_shape` can describe it: after a transpose of tiles, say, or in a
// tensor that is declared dense.
#pragma once

#include "import/akg/slot.h"

namespace graft::akg {

bool has_padding(const Slot& slot);
/// An i32 in the stored shape: 1 for an element, and 0 for padding.
Value mask_of(const Slot& slot);
/// The slot, with padding wherever `mask`, in the stored shape, is 0.
Slot masked(const Slot& slot, Value mask);
/// The result of an elementwise op, with padding where one of its operands has that.
Slot masked_like(const Slot& result, std::span<const Slot> operands);

}  // namespace graft::akg
