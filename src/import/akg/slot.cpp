#include "import/akg/slot.h"

#include <algorithm>

#include "base/error.h"
#include "import/akg/tiling.h"
#include "ops/check.h"
#include "ops/movement.h"

namespace graft::akg {
namespace {

/// Axes of size 1 do not count: the format has no scalars, and files differ on where to keep them.
Value as_declared(Value x, const Desc& desc, Ints shape) {
  auto without_ones = [](Ints sizes) {
    std::erase(sizes, 1);
    return sizes;
  };
  if (desc.complex) shape.push_back(2);
  if (without_ones(evaluate(x.shape())) != without_ones(shape))
    throw bad_input("'{}' is declared with the shape {}, but would have {}", desc.name, shape,
                    x.shape())
        .remedy("check the shapes and the attributes");
  return reshape(x, shape_of(shape));
}

/// Whether the operand is best matched with the result tile by tile, as they are stored.
bool goes_by_tiles(const Slot& operand, const Desc& result) {
  const Ints& shape = operand.desc.shape;
  const bool stretches =
      shape.size() <= result.shape.size() &&
      std::equal(shape.rbegin(), shape.rend(), result.shape.rbegin(),
                 [](int64_t from, int64_t to) { return from == 1 || from == to; });
  if (!stretches) return false;
  if (operand.desc.is_tiled()) return operand.is_vague() && operand.desc.format == result.format;
  // A reduction of a tiled tensor leaves a dense one that is still shaped like the tiles.
  return shape == result.shape ||
         (shape.size() == result.shape.size() && shape.size() > logical_shape(result).size());
}

void inherit_ori_shape(std::span<const Slot> operands, Desc& result) {
  std::optional<Shape> shape;
  std::string axes;
  for (const Slot& operand : operands) {
    if (!operand.desc.ori_shape || operand.desc.value) continue;
    const Value x = operand.logical;
    shape = check::broadcast(x.graph().symbols(), shape.value_or(Shape()), x.shape());
    axes = operand.desc.ori_format;
  }
  if (!shape) return;
  Desc guess = result;
  guess.ori_shape = evaluate(*shape);
  guess.ori_format = axes;
  if (stores(guess, *guess.ori_shape)) result = guess;
}

}  // namespace

Slot Slot::of_stored(const Desc& desc, Value stored) {
  stored = as_declared(stored, desc, desc.shape);
  const Value logical = unpack(stored, desc);
  const bool is_padded = stored.type().count() != logical.type().count();
  return {desc, is_padded ? pack(logical, desc) : stored, logical};
}

Slot Slot::of_logical(const Desc& desc, Value logical) {
  if (!desc.is_tiled()) return of_stored(desc, logical);
  if (desc.ori_shape) logical = as_declared(logical, desc, *desc.ori_shape);
  Slot slot{desc, pack(logical, desc), logical};
  if (slot.stored.type().count() != logical.type().count())
    slot.desc.ori_shape = evaluate(logical.shape());
  return slot;
}

Values lined_up(std::span<const Slot> operands, Desc& result) {
  Values values;
  if (!result.is_tiled()) {
    for (const Slot& operand : operands) values.push_back(operand.stored);
    return values;
  }
  if (!result.ori_shape) inherit_ori_shape(operands, result);
  const Ints extent = logical_shape(result), padded = padded_shape(result);
  for (const Slot& operand : operands) {
    Value x = goes_by_tiles(operand, result)
                  ? unpack(broadcast(operand.stored, shape_of(result.shape)), result)
                  : operand.logical;
    // What is left of such a reduction after a reshape has the padded size.
    const int64_t shared =
        std::min({std::ssize(x.shape()), std::ssize(extent), std::ssize(padded)});
    for (int64_t axis = -shared; axis < 0; ++axis)
      if (operand.is_vague() || (!operand.desc.is_tiled() && x.dim(axis) == padded.end()[axis]))
        x = trimmed(x, axis, extent.end()[axis]);
    values.push_back(x);
  }
  return values;
}

Value trimmed(Value x, int64_t axis, int64_t size) {
  return slice(x, axis, 0, std::min(size, x.dim(axis).constant()));
}

}  // namespace graft::akg
