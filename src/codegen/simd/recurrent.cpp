// A recurrent layer in one kernel, for f32 and a fixed number of units.
#include "ops/recurrent.h"

#include <algorithm>

#include "codegen/simd/anchors.h"
#include "codegen/simd/emitter.h"
#include "ops/check.h"

namespace graft::simd {
namespace {

constexpr std::string_view pattern =
#include "recurrent.c.inc"
    ;

/// With one sequence, so many sums in flight keep up with the cache that the weights come from.
constexpr int64_t most_vectors = 4;

bool has_fixed_units(const Node& node) {
  return node.is(Recurrent::op) && node.type().dtype == DType::f32 &&
         node.type().dim(-1).is_constant() && node.type().dim(-1) != 0;
}

int64_t panel_vectors(const Node& node, const Target& target) {
  return std::min(most_vectors, ceil_div(node.type().dim(-1).constant(), int64_t{target.lanes}));
}

Terms recurrent_terms(const Node& node, const Target& target) {
  Terms terms{std::vector<Terms::Operand>(5, {.strided = true}), std::vector<Layout>(3)};
  terms.operands[1] = {Layout({0, 1, 3, 2}, {{3, panel_vectors(node, target) * target.lanes}})};
  return terms;
}

Recipe generate_recurrent(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const auto how = node.as<Recurrent>();
  const Shape& shape = node.type().shape;
  const Size &layers = shape[0], &steps = shape[1], &batch = shape[2];
  const int64_t units = shape[3].constant();
  const int64_t vectors = panel_vectors(node, target);
  const int64_t panels = ceil_div(units, vectors * target.lanes);
  int64_t rows = std::clamp<int64_t>((target.registers - 4) / vectors, 1, 6);
  if (batch.is_constant()) rows = std::clamp<int64_t>(batch.constant(), 1, rows);

  const Size layer = Size::index("layer", layers), step = Size::index("step", steps);
  const Size row = Size::index("row", batch), unit = Size::index("unit", units);
  Emitter out(region, target, {layer, step, row, unit});
  const auto load = [&](const std::string& into, size_t operand, const Index& index) {
    const Value x = node.operands[operand];
    out.across({unit, "active"},
               [&] { out.line("{} = {};", into, out.at(x, broadcast_index(x.shape(), index))); });
  };
  const std::string find_weights = out.fragment([&] {
    out.line("const f32* const weights = {};",
             out.pointer(out.address(node.operands[1], {layer, 0, 0, 0})));
  });
  const std::string load_state = out.fragment([&] {
    load("hidden[r][v]", 3, {layer, row, unit});
    load("memory[r][v]", 4, {layer, row, unit});
  });
  const std::string load_step = out.fragment([&] {
    for (int64_t gate = 0; gate < how.gates(); ++gate)
      load(sformat("input[{}]", gate), 0, {layer, step, row, unit + gate * units});
    load("keep", 2, {layer, step, row, 0});
  });
  return out.finish(pattern,
                    {{"cell", how.cell},
                     {"gates", how.gates()},
                     {"units", units},
                     {"tile_rows", rows},
                     {"vectors", vectors},
                     {"panels", panels},
                     {"batch", out.invariant(batch)},
                     {"steps", out.invariant(steps)},
                     {"find_weights", find_weights},
                     {"load_state", load_state},
                     {"load_step", load_step}},
                    layers * ceil_div(batch, rows),
                    (3 + how.gates()) * rows * panels * vectors * target.lanes * 4);
}

}  // namespace

const Anchor recurrent_anchor = {has_fixed_units, recurrent_terms, generate_recurrent};

}  // namespace graft::simd
