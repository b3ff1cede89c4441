#include "codegen/simd/simd.h"

#include "codegen/scalars.h"
#include "codegen/simd/anchors.h"
#include "codegen/source.h"

namespace graft::simd {
namespace {

constexpr std::string_view prelude =
#include "prelude.c.inc"
    ;

const Anchor* anchor_for(const Node& node) {
  for (const Anchor* anchor :
       {&attention_anchor, &winograd_anchor, &depthwise_anchor, &contraction_anchor,
        &recurrent_anchor, &scan_anchor, &sort_anchor, &scatter_anchor, &suppress_anchor,
        &attention_gradient_anchor, &weight_gradient_anchor, &paged_attention_anchor,
        &paged_write_anchor, &block_matmul_anchor, &custom_anchor, &loops_anchor})
    if (anchor->takes(node)) return anchor;
  return nullptr;
}

}  // namespace

std::string refusal(const Node& node, const Target& /*target*/) {
  return anchor_for(node) != nullptr ? "" : "the generator has no kernel for it as a whole";
}

Terms terms(const Node& node, const Target& target) {
  return anchor_for(node)->terms(node, target);
}

Recipe generate(const Region& region, const Target& target) {
  return anchor_for(*region.anchor)->generate(region, target);
}

std::string with_prelude(const std::string& source, const Target& target) {
  const auto zipped = [&](int first) {
    Ints lanes;
    for (int lane = 0; lane < target.lanes; ++lane)
      lanes.push_back(first + lane / 2 + lane % 2 * target.lanes);
    return join(lanes);
  };
  return fill(prelude, {{"lanes", target.lanes},
                        {"zip_low", zipped(0)},
                        {"zip_high", zipped(target.lanes / 2)},
                        {"overrides", target.prelude},
                        {"elements", element_primitives}}) +
         source;
}

}  // namespace graft::simd
