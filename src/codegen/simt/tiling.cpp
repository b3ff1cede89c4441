#include "codegen/simt/tiling.h"

#include "codegen/simt/emitter.h"

namespace graft::simt {
namespace {

/// The values of a size that varies are taken to be at least `usual`.
int64_t guessed(const Size& size, int64_t usual = usual_size) {
  if (size.is_constant()) return size.constant();
  const Size least = size.substitute([](const Size::Atom& atom) {
    return atom.kind == Size::Atom::Kind::symbol ? std::optional<Size>(1) : std::nullopt;
  });
  return std::max(least.constant(), usual);
}

/// The largest tile that keeps half the units busy. The figures are the best of a sweep on an H200.
Tiling together(const Extents& p, const Target& target) {
  const int64_t rows = guessed(p.rows, p.usual_rows), columns = guessed(p.columns);
  const auto are_enough = [&](int64_t height, int64_t width) {
    return guessed(p.batches, 1) * ceil_div(rows, height) * ceil_div(columns, width) >=
           target.units / 2;
  };
  Tiling t{.rows = covering(p.rows, 4), .vectors = 1, .run = target.run, .is_shared = true};
  t.across = covering(ceil_div(p.columns, t.run), std::min<int64_t>(16, target.items()));
  t.down = covering(ceil_div(p.rows, t.rows), target.items() / t.across);

  const bool has_room = target.most_rows >= 8 && target.registers >= 32;
  // Twice the height and width pay only if each unit still gets two tiles.
  if (has_room && t.down >= 16 && rows > t.height() && are_enough(4 * t.height(), 4 * t.width())) {
    t.rows = 8;
    if (columns > t.width()) t.vectors = 2;
  } else {
    // With fewer parts, adding up the slices would be most of the work.
    const int64_t fewest_parts = 4 * t.rows;
    while (!are_enough(t.height(), t.width()) && t.down * t.across > fewest_parts)
      (t.height() >= t.width() ? t.down : t.across) /= 2;
    // Taller parts read less of local memory, but there are fewer, and so more slices.
    if (has_room && t.down >= 8 && guessed(p.depth) >= 256) t.rows = 8, t.down /= 2;
  }
  t.slices = covering(ceil_div(p.depth, 4 * t.run), target.items() / (t.down * t.across));
  while (t.sums_bytes() > target.local_bytes) t.slices /= 2;
  t.stage = std::max<int64_t>(t.slices > 1 ? 64 : 32, 4 * t.run * t.slices);
  // A narrow tile has few items for its rows. Fetching over four runs each would spill registers.
  while (t.stage > 16 && t.height() * t.stage > 4 * t.run * t.items()) t.stage /= 2;
  return t;
}

/// A large tile makes the copies a small share of the work.
Tiling alone(const Extents& p, const Target& target) {
  Tiling t{.vectors = covering(ceil_div(p.columns, target.run), 2),
           .slices = 1,
           .stage = 128,
           .run = target.run};
  t.rows = std::clamp<int64_t>((target.registers - t.vectors - 1) / t.vectors, 1, 6);
  t.rows = std::min(t.rows, target.most_rows);
  if (p.rows.is_constant()) t.rows = std::clamp<int64_t>(p.rows.constant(), 1, t.rows);
  t.down = covering(ceil_div(p.rows, t.rows), 32);
  t.across = covering(ceil_div(p.columns, t.vectors * t.run), 8);
  return t;
}

}  // namespace

Tiling choose_tiling(const Extents& product, const Target& target) {
  Tiling t = target.partners() > 1 ? together(product, target) : alone(product, target);
  t.stage = std::max(covering(product.depth, t.stage * target.stage_quarters / 4), t.run);
  for (;;) {
    t.slices = std::min(t.slices, t.stage / t.run);
    if (t.stage_bytes() <= target.local_bytes) return t;
    (t.stage > t.run ? t.stage : t.height() > t.width() ? t.down : t.across) /= 2;
  }
}

}  // namespace graft::simt
