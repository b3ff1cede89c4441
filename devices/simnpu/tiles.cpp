#include "tiles.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <utility>

#include "failure.h"
#include "ops.h"

namespace graft::simnpu {
namespace {

constexpr size_t largest_named_rank = 8;

/// The innermost side of a tile.
int64_t c0(graft_dtype dtype) { return dtype == GRAFT_I8 ? 32 : 16; }

/// [N, C, H, W] is stored as [N, C / C0, H, W, C0], and so with more or fewer image axes.
Layout nc1hwc0(size_t rank, int64_t c0) { return {Layout::row_major(rank).order, {1}, {c0}}; }

/// [..., M, N] is stored as [..., N / C0, M / 16, 16, C0].
Layout fractal_nz(size_t rank, int64_t c0) {
  Ints order = Layout::row_major(rank).order;
  const Ints matrix(order.end() - 2, order.end());
  std::swap(order[rank - 2], order[rank - 1]);
  return {order, matrix, {16, c0}};
}

/// Filters [N, C, H, W] are stored as [C / C0, H, W, N / 16, 16, C0].
Layout fractal_z(size_t rank, int64_t c0) {
  Ints order = Layout::row_major(rank).order;
  std::rotate(order.begin(), order.begin() + 1, order.end());
  return {order, {0, 1}, {16, c0}};
}

struct Family {
  const char* name;
  size_t least_rank;
  Layout (*make)(size_t rank, int64_t c0);
};

constexpr Family families[] = {
    {"NC1HWC0", 3, nc1hwc0}, {"FRACTAL_NZ", 2, fractal_nz}, {"FRACTAL_Z", 3, fractal_z}};

/// Row-major, if the chip does not know the layout that it has.
Layout as_it_lies(const graft_value& value) {
  Layout layout = Layout::of(value);
  for (const auto& [name, least_rank, make] : families)
    if (value.rank >= least_rank &&
        (layout == make(value.rank, 16) || layout == make(value.rank, 32)))
      return layout;
  return Layout::row_major(value.rank);
}

Ints shape_of(const graft_value& value) { return {value.shape, value.shape + value.rank}; }

Ints stored_shape(Ints shape, const Layout& layout) {
  for (size_t i = 0; i < layout.block_axes.size(); ++i) {
    int64_t& size = shape[layout.block_axes[i]];
    size = (size + layout.block_sizes[i] - 1) / layout.block_sizes[i];
  }
  Ints stored;
  for (const int64_t axis : layout.order) stored.push_back(shape[axis]);
  stored.insert(stored.end(), layout.block_sizes.begin(), layout.block_sizes.end());
  return stored;
}

/// Calls `visit(position, offset)` for each element. An offset is a sum of one term for each axis.
template <class Visit>
void walk_tiles(const Ints& shape, const Layout& layout, Visit visit) {
  const Ints strides = dense(stored_shape(shape, layout)).strides;
  Ints rows = {0};
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const size_t block = std::ranges::find(layout.block_axes, axis) - layout.block_axes.begin();
    const bool is_cut = block < layout.block_axes.size();
    const int64_t size = is_cut ? layout.block_sizes[block] : 1;
    const int64_t outer = strides[std::ranges::find(layout.order, axis) - layout.order.begin()];
    Ints terms;
    for (int64_t i = 0; i < shape[axis]; ++i)
      terms.push_back(i / size * outer + (is_cut ? i % size * strides[shape.size() + block] : 0));
    int64_t position = 0;
    for (const int64_t row : std::exchange(rows, {}))
      for (const int64_t term : terms)
        axis + 1 < std::ssize(shape) ? rows.push_back(row + term) : visit(position++, row + term);
  }
}

}  // namespace

Layout Layout::row_major(size_t rank) {
  Layout layout{Ints(rank)};
  std::iota(layout.order.begin(), layout.order.end(), 0);
  return layout;
}

Layout Layout::of(const graft_value& value) {
  const auto& [order, count, axes, sizes] = value.layout;
  return {order != nullptr ? Ints(order, order + value.rank) : row_major(value.rank).order,
          {axes, axes + count},
          {sizes, sizes + count}};
}

graft_layout Layout::shown() const {
  return {order.data(), block_axes.size(), block_axes.data(), block_sizes.data()};
}

std::span<const graft_named_layout* const> declared_layouts() {
  static std::deque<std::pair<Layout, graft_named_layout>> values;
  static const std::vector<const graft_named_layout*> list = [] {
    std::vector<const graft_named_layout*> all;
    for (const auto& [name, least_rank, make] : families)
      for (size_t rank = least_rank; rank <= largest_named_rank; ++rank)
        for (const int64_t side : {16, 32}) {
          auto& [layout, named] = values.emplace_back(make(rank, side), graft_named_layout());
          all.push_back(&(named = {sizeof named, name, rank, layout.shown()}));
        }
    return all;
  }();
  return list;
}

std::vector<Layout> layouts_for(const graft_node& node) {
  const std::string_view op = node.op;
  std::vector<const graft_value*> values(node.operands, node.operands + node.operand_count);
  values.push_back(node.results[0]);
  std::vector<Layout> layouts;
  for (const graft_value* value : values) layouts.push_back(Layout::row_major(value->rank));

  if (op == "copy") return {Layout::of(*values[0]), Layout::of(*values[1])};
  if (matrix_ops().contains(op)) {
    for (size_t i = 0; i < values.size(); ++i) {
      const auto make = !op.ends_with("conv") ? fractal_nz : i == 1 ? fractal_z : nc1hwc0;
      const bool is_mask = i >= 3 && i + 1 < values.size();
      if (!is_mask) layouts[i] = make(values[i]->rank, c0(values[i]->dtype));
    }
  } else if (pointwise_ops().contains(op) || op == "broadcast" || op == "softmax") {
    // All that has the result's shape lies in the same tiles. What is stretched lies as it likes.
    for (size_t i = 0; i < values.size(); ++i)
      layouts[i] = as_it_lies(shape_of(*values[i]) == shape_of(*values.back()) ? *values.back()
                                                                               : *values[i]);
  } else if (op.starts_with("reduce_") || op == "max_pool") {
    layouts[0] = as_it_lies(*values[0]);
    if (std::ranges::all_of(layouts[0].block_axes, [&](int64_t axis) {
          return values[0]->shape[axis] == values[1]->shape[axis];
        }))
      layouts[1] = layouts[0];
  }
  return layouts;
}

size_t stored_bytes(const Array& array, const Layout& layout) {
  return count_of(stored_shape(array.shape, layout)) * array.element_bytes();
}

void load_tiles(const Array& array, const std::byte* tiles, const Layout& layout) {
  walk_tiles(array.shape, layout, Mover(array.data, tiles, array.element_bytes()));
  auto nonzero = [](const std::byte* bytes, size_t count) {
    return count - std::count(bytes, bytes + count, std::byte());
  };
  const size_t bytes = stored_bytes(array, layout);
  require(bytes == array.bytes() || nonzero(tiles, bytes) == nonzero(array.data, array.bytes()),
          "a kernel is given tiles whose padding is not zero");
}

void store_tiles(const Array& array, std::byte* tiles, const Layout& layout) {
  std::fill_n(tiles, stored_bytes(array, layout), std::byte());
  walk_tiles(array.shape, layout,
             [move = Mover(tiles, array.data, array.element_bytes())](
                 int64_t position, int64_t offset) { move(offset, position); });
}

}  // namespace graft::simnpu
