// The kinds of kernel, by their anchor.
#pragma once

#include "codegen/anchor.h"
#include "codegen/simt/simt.h"

namespace graft::simt {

using Anchor = AnchorFor<Target>;

extern const Anchor attention_anchor, paged_attention_anchor, product_anchor, loops_anchor;
extern const Anchor scan_anchor, sort_anchor, scatter_anchor, paged_write_anchor, custom_anchor;

}  // namespace graft::simt
