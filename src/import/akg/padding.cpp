#include "import/akg/padding.h"

#include <algorithm>

#include "import/akg/tiling.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft::akg {

bool has_padding(const Slot& slot) {
  return slot.mask || slot.logical.type().count() != slot.stored.type().count();
}

Value mask_of(const Slot& slot) {
  if (slot.mask) return slot.mask;
  const Value one = scalar(slot.stored.graph(), DType::i32, 1);
  return pack(broadcast(one, slot.logical.shape()), slot.desc);
}

Slot masked(const Slot& slot, Value mask) {
  if (known_scalar(mask) == 1) return slot;
  Slot result = Slot::of_stored(slot.desc, select(less(0, mask), slot.stored, 0));
  result.mask = mask;
  return result;
}

Slot masked_like(const Slot& result, std::span<const Slot> operands) {
  const Shape& shape = result.logical.shape();
  const auto says_it_all = [&](const Slot& x) {
    return !x.mask && x.desc.ori_shape && x.logical.shape() == shape;
  };
  if (result.desc.ori_shape && std::ranges::any_of(operands, says_it_all)) return result;

  std::vector<Slot> masks;
  for (const Slot& x : operands)
    if (x.mask || (has_padding(x) && !result.desc.is_tiled()))
      masks.push_back(Slot::of_stored(x.desc, mask_of(x)));
  if (masks.empty()) return result;
  Desc desc = result.desc;
  Value all;
  for (const Value mask : lined_up(masks, desc)) all = all ? all * mask : mask;
  all = all.type().count() == product(shape) ? reshape(all, shape) : broadcast(all, shape);
  return masked(result, pack(all, result.desc));
}

}  // namespace graft::akg
