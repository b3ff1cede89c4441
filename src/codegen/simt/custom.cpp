// The kernel that a user wrote for work-groups.
#include "codegen/custom.h"

#include "codegen/simt/anchors.h"
#include "codegen/simt/emitter.h"

namespace graft::simt {
namespace {

constexpr std::string_view pattern =
#include "group_custom.c.inc"
    ;

Recipe generate_custom(const Region& region, const Target& target) {
  Emitter out(region, Index(region.domain.size(), 0));
  return out.finish(pattern, custom_holes(region, out, &CustomOp::group_kernel),
                    rows_of(*region.anchor), target.items());
}

}  // namespace

const Anchor custom_anchor = {has_kernel<&CustomOp::group_kernel>, row_major<Target>,
                              generate_custom};

}  // namespace graft::simt
