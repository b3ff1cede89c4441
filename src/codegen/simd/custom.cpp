// The kernel that a user wrote for cores with vectors.
#include "codegen/custom.h"

#include "codegen/simd/anchors.h"
#include "codegen/simd/emitter.h"

namespace graft::simd {
namespace {

constexpr std::string_view pattern =
#include "custom.c.inc"
    ;

Recipe generate_custom(const Region& region, const Target& target) {
  // Fewer elements do not pay for a task.
  constexpr int64_t share = 4096;
  const Node& node = *region.anchor;
  Size elements = node.type().count();
  for (const Value x : node.operands) elements = elements + x.type().count();
  Emitter out(region, target, Index(region.domain.size(), 0));
  return out.finish(pattern, custom_holes(region, out, &CustomOp::vector_kernel),
                    ceil_div(elements, share));
}

}  // namespace

const Anchor custom_anchor = {has_kernel<&CustomOp::vector_kernel>, row_major<Target>,
                              generate_custom};

}  // namespace graft::simd
