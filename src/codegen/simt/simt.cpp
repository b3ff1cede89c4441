#include "codegen/simt/simt.h"

#include "codegen/scalars.h"
#include "codegen/simt/anchors.h"
#include "codegen/source.h"

namespace graft::simt {
namespace {

constexpr std::string_view prelude =
#include "group_prelude.c.inc"
    ;

const Anchor* anchor_for(const Node& node) {
  for (const Anchor* anchor :
       {&attention_anchor, &paged_attention_anchor, &product_anchor, &scan_anchor, &sort_anchor,
        &scatter_anchor, &paged_write_anchor, &custom_anchor, &loops_anchor})
    if (anchor->takes(node)) return anchor;
  return nullptr;
}

}  // namespace

std::string refusal(const Node& node, const Target& target) {
  if (anchor_for(node) == nullptr) return "the generator has no kernel for it as a whole";
  return has_doubles(node) && !target.has_f64() ? "the device has no f64" : "";
}

Terms terms(const Node& node, const Target& target) {
  return anchor_for(node)->terms(node, target);
}

Target varied(Target target, int variant) {
  constexpr std::pair<int64_t, int64_t> changes[Target::variant_count] = {
      {4, 8}, {8, 8}, {2, 8}, {4, 4}, {8, 4}};
  std::tie(target.stage_quarters, target.most_rows) = changes[variant];
  return target;
}

Recipe generate(const Region& region, const Target& target) {
  return anchor_for(*region.anchor)->generate(region, target);
}

std::string with_prelude(const std::string& source, const Target& target) {
  return fill(prelude,
              {{"run", target.run}, {"device", target.prelude}, {"elements", element_primitives}}) +
         source;
}

}  // namespace graft::simt
