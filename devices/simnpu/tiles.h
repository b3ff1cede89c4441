// The chip's three tiled layouts, and which of them each unit works on.
#pragma once

#include <span>

#include "array.h"

namespace graft::simnpu {

/// As `graft_layout`, with an order that is always spelt out.
struct Layout {
  Ints order, block_axes, block_sizes;

  static Layout of(const graft_value& value);
  static Layout row_major(size_t rank);
  graft_layout shown() const;
  bool is_row_major() const { return *this == row_major(order.size()); }
  bool operator==(const Layout&) const = default;
};

std::span<const graft_named_layout* const> declared_layouts();

/// What the chip wants for each operand of a node, and then for its result.
std::vector<Layout> layouts_for(const graft_node& node);

/// The bytes of an array in a layout, with its padding.
size_t stored_bytes(const Array& array, const Layout& layout);
/// `array` is row-major. Padding must be zero when it is read, and is zero when it is written.
void load_tiles(const Array& array, const std::byte* tiles, const Layout& layout);
void store_tiles(const Array& array, std::byte* tiles, const Layout& layout);

}  // namespace graft::simnpu
