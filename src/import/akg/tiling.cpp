#include "import/akg/tiling.h"

#include <algorithm>

#include "base/error.h"
#include "ops/movement.h"

namespace graft::akg {
namespace {

/// A logical shape, brought to the rank that a format speaks of, and the format as a layout of it.
struct Tiling {
  Shape shape;
  Layout layout;

  int rank() const { return static_cast<int>(shape.size()); }

  /// The shape in whole tiles.
  Shape padded() const {
    Shape whole = shape;
    for (const auto& [axis, size] : layout.blocks())
      whole[axis] = ceil_div(whole[axis], size) * size;
    return whole;
  }

  /// For each stored axis, its place once every blocked axis has been split in two.
  Ints order() const {
    auto outer = [&](int64_t axis) {
      return axis + std::ranges::count_if(layout.blocks(), [&](auto b) { return b.axis < axis; });
    };
    Ints places;
    for (const int64_t axis : layout.order(rank())) places.push_back(outer(axis));
    for (const Layout::Block& block : layout.blocks()) places.push_back(outer(block.axis) + 1);
    return places;
  }
};

/// The sizes of a tile come from the stored shape, since they vary with the type and the chip.
void check_tiles(const Desc& desc) {
  const size_t rank = desc.shape.size(), usual = desc.format == Format::nc1hwc0 ? 5 : 4;
  const bool may_have_more = desc.format == Format::fractal_nz;
  if (rank < usual || (rank > usual && !may_have_more) || desc.shape[rank - 1] == 0 ||
      (desc.shape[rank - 2] == 0 && desc.format != Format::nc1hwc0))
    throw bad_input("'{}' is {}, but that format has {} axes{}, and tiles that are not empty",
                    desc.name, desc, usual, may_have_more ? " or more" : "")
        .remedy("give the stored shape as \"shape\", and the logical one as \"ori_shape\"");
}

Tiling matrix_tiling(const Desc& desc, Ints shape) {
  const int rank = static_cast<int>(desc.shape.size()) - 2;
  if (std::ssize(shape) < rank) shape.insert(shape.begin(), rank - shape.size(), 1);
  Ints order = Layout().order(static_cast<int>(shape.size()));
  std::swap(order[rank - 2], order[rank - 1]);
  return {shape_of(shape),
          Layout(order, {{rank - 2, desc.shape[rank]}, {rank - 1, desc.shape[rank + 1]}})};
}

Tiling image_tiling(const Desc& desc, const Ints& shape, std::string_view axes) {
  auto axis = [&](char name) { return static_cast<int>(axes.find(name)); };
  const int n = axis('N'), c = axis('C'), h = axis('H'), w = axis('W');
  return {shape_of(shape), desc.format == Format::nc1hwc0
                               ? Layout({n, c, h, w}, {{c, desc.shape[4]}})
                               : Layout({c, h, w, n}, {{n, desc.shape[2]}, {c, desc.shape[3]}})};
}

std::vector<Tiling> candidates(const Desc& desc, const Ints& shape) {
  if (desc.format == Format::fractal_nz) return {matrix_tiling(desc, shape)};
  if (shape.size() >= 4) {
    const bool named = desc.ori_format == "NHWC" || desc.ori_format == "HWCN";
    Ints four(shape.end() - 4, shape.end());
    four[0] = count_of({shape.begin(), shape.end() - 3});
    return {image_tiling(desc, four, named ? desc.ori_format : "NCHW")};
  }
  // No rule says where the missing axes go, so the stored shape has to tell.
  std::vector<Tiling> all;
  for (const size_t before : {size_t{1}, 4 - shape.size(), size_t{0}}) {
    Ints four(4, 1);
    std::ranges::copy(shape, four.begin() + static_cast<ptrdiff_t>(before));
    all.push_back(image_tiling(desc, four, "NCHW"));
  }
  return all;
}

std::optional<Tiling> find_tiling(const Desc& desc, const Ints& logical) {
  check_tiles(desc);
  for (const Tiling& tiling : candidates(desc, logical)) {
    Ints stored = evaluate(tiling.layout.stored_shape(tiling.shape));
    if (desc.format == Format::fractal_z)
      stored = {stored[0] * stored[1] * stored[2], stored[3], stored[4], stored[5]};
    if (stored == desc.shape) return tiling;
  }
  return std::nullopt;
}

Tiling tiling_of(const Desc& desc, const Ints& logical) {
  if (std::optional<Tiling> tiling = find_tiling(desc, logical)) return *std::move(tiling);
  throw bad_input("'{}' is {}, which is not how the shape {} is stored", desc.name, desc, logical)
      .remedy("check its shape and ori_shape");
}

}  // namespace

Ints logical_shape(const Desc& desc) {
  return desc.ori_shape ? *desc.ori_shape : padded_shape(desc);
}

Ints padded_shape(const Desc& desc) {
  const Ints& s = desc.shape;
  if (!desc.is_tiled()) return s;
  check_tiles(desc);
  if (desc.format == Format::nc1hwc0) return {s[0], s[1] * s[4], s[2], s[3]};
  if (desc.format == Format::fractal_z) return {s[1] * s[2], s[0] * s[3], 1, 1};
  Ints shape(s.begin(), s.end() - 4);
  const auto tiles = s.end() - 4;
  shape.insert(shape.end(), {tiles[1] * tiles[2], tiles[0] * tiles[3]});
  return shape;
}

bool stores(const Desc& desc, const Ints& logical) {
  return find_tiling(desc, logical).has_value();
}

Value pack(Value logical, const Desc& desc) {
  if (!desc.is_tiled()) return logical;
  const Tiling tiling = tiling_of(desc, evaluate(logical.shape()));
  Shape after = tiling.padded();
  for (int axis = 0; axis < tiling.rank(); ++axis) after[axis] = after[axis] - tiling.shape[axis];
  const Value whole =
      pad(reshape(logical, tiling.shape), scalar_like(logical, 0), Shape(after.size(), 0), after);
  const Ints order = tiling.order();
  const Shape stored = tiling.layout.stored_shape(tiling.shape);
  Shape split(stored.size());
  for (size_t i = 0; i < order.size(); ++i) split[order[i]] = stored[i];
  return reshape(transpose(reshape(whole, split), order), shape_of(desc.shape));
}

Value unpack(Value stored, const Desc& desc) {
  if (!desc.is_tiled()) return stored;
  const Ints logical = logical_shape(desc);
  const Tiling tiling = tiling_of(desc, logical);
  const Ints order = tiling.order();
  Ints back(order.size());
  for (size_t i = 0; i < order.size(); ++i) back[order[i]] = static_cast<int64_t>(i);
  const Value split = transpose(reshape(stored, tiling.layout.stored_shape(tiling.shape)), back);
  const Value kept = slice(reshape(split, tiling.padded()), Shape(tiling.shape.size(), 0),
                           tiling.shape, Ints(tiling.shape.size(), 1));
  return reshape(kept, shape_of(logical));
}

}  // namespace graft::akg
