// Index arithmetic for fused regions, whatever the execution model.
#pragma once

#include <functional>
#include <optional>

#include "ir/region.h"

namespace graft {

/// A loop variable `PREFIX<axis>` for each axis; 0 for one of size 1.
Index loop_index(const Shape& shape, std::string_view prefix = "i");

Shape pick(const Shape& shape, const Ints& axes);
/// Sets these axes of `index`, outermost first, to the position `flat` among them.
void spread_over(Index& index, const Shape& shape, const Ints& axes, const Size& flat);

/// Whether a kernel for it has loops of its own, and reads its operands from memory.
bool is_anchor(const Node& node);
/// Such a kernel may come back to what it has written, so nothing fuses into its stores.
bool owns_its_results(const Node& anchor);

/// Whether each element of the result is one element of the first operand, unconditionally.
bool is_view(const Node& node);

/// An element of a tensor in memory.
struct Address {
  Value base;
  Size offset;
};

/// Follows views until it meets a value that `is_stored`. Fails if it meets any other node first.
std::optional<Address> address_of(Value value, Index index,
                                  const std::function<bool(Value)>& is_stored);

/// By how much `offset` grows with each step of `variable`, if that is always the same.
std::optional<Size> stride_along(const Size& offset, const Size& variable);

/// The index at which a spine node yields its element, given that of the operand which it follows,
/// or else the point of the domain.
Index follow(const Node& node, Index leader);

/// Whether kernels hold this value as a literal, not in a buffer.
bool is_literal(Value value);

}  // namespace graft
