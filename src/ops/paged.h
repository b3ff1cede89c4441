// Attention over a cache that is kept in blocks. A cache is [blocks, B, heads, D], and its *slot*
// `s` is row `s % B` of block `s / B`. It may have another float type than the tokens.
#pragma once

#include "ops/apply.h"

namespace graft {

/// softmax(scale * q k' + bias) v for each token of q [T, H, D], over the first lengths[t]
/// positions of its sequence, or zeros if it has none. Position `j` is row `j % B` of block
/// tables[t, j / B] of the two caches, each of whose heads serves a run of the H. The bias
/// broadcasts to [T, H, positions]. Past its length, nothing in a sequence's table, caches or bias
/// matters.
struct PagedAttention {
  static const Op op;
  double scale;
};

/// A cache, with each token of rows [T, heads, D] written to its entry of slots [T], in order.
/// A negative slot is skipped.
struct PagedWrite {
  static const Op op;
};

Value paged_attention(Value q, Value keys, Value values, Value tables, Value lengths, Value bias,
                      double scale);
Value paged_write(Value cache, Value rows, Value slots);

}  // namespace graft
