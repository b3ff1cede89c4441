// Non-maximum suppression: tasks share the lines.
#include "ops/suppress.h"

#include "codegen/simd/anchors.h"
#include "codegen/simd/emitter.h"

namespace graft::simd {
namespace {

constexpr std::string_view pattern =
#include "suppress.c.inc"
    ;

Terms suppress_terms(const Node& /*node*/, const Target& /*target*/) {
  return {{{.layout = Layout()}, {.strided = true}, {.strided = true}}, {Layout()}};
}

Recipe generate_suppress(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const Value boxes = node.operands[0];
  const Size line = Size::index("line", boxes.dim(0));
  Emitter out(region, target, {line, 0});
  const std::string operands = out.fragment([&] {
    out.line("const f32* const boxes = {};", out.pointer(out.address(boxes, {line, 0, 0})));
    out.line("const i64 candidates = {}[0];", out.at(node.operands[1], {line}));
    out.line("const f32 threshold = {}[0];", out.at(node.operands[2], {}));
  });
  return out.finish(pattern,
                    {{"operands", operands},
                     {"lines", out.invariant(boxes.dim(0))},
                     {"length", out.invariant(boxes.dim(1))},
                     {"count", out.invariant(node.type().dim(1))}},
                    boxes.dim(0));
}

}  // namespace

const Anchor suppress_anchor = {[](const Node& node) { return node.is(Suppress::op); },
                                suppress_terms, generate_suppress};

}  // namespace graft::simd
