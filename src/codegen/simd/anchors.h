// The kinds of kernel, by their anchor.
#pragma once

#include "codegen/anchor.h"
#include "codegen/simd/simd.h"

namespace graft::simd {

using Anchor = AnchorFor<Target>;

extern const Anchor attention_anchor, winograd_anchor, depthwise_anchor, contraction_anchor,
    loops_anchor;
extern const Anchor recurrent_anchor, scan_anchor, sort_anchor, scatter_anchor, suppress_anchor;
extern const Anchor attention_gradient_anchor, weight_gradient_anchor;
extern const Anchor paged_attention_anchor, paged_write_anchor, block_matmul_anchor, custom_anchor;

/// For a region of the loops' kind. Nothing unless it reads along one axis and writes along
/// another.
std::optional<Recipe> generate_transposing(const Region& region, const Target& target);

/// For a convolution: 2 or 4, or 0 if the direct kernel is as good.
int64_t best_winograd_tile(const Node& node, bool has_constant_weights, const Target& target);

}  // namespace graft::simd
