// What the attention ops of every domain share. Heads are [batch, heads, tokens, size].
#pragma once

#include "ir/graph.h"

namespace graft::onnx {

/// From [batch, tokens, heads * size], and back.
Value split_heads(Value x, const Size& heads);
Value join_heads(Value x);

/// Both broadcast to the scores.
struct Mask {
  Value keep, bias;

  /// Hides nothing from these queries.
  explicit Mask(Value queries);
  void restrict_to(Value allowed);
  void add(Value more_bias);
};

struct Scoring {
  double scale;
  double cap = 0;  ///< If positive, scores are squeezed into this bound, with tanh.
};

/// One over the root of the heads' size.
double usual_scale(Value queries);

/// Keys or values, with each head repeated for the neighbouring heads of `queries` that share it.
Value shared_with(Value queries, Value x);

struct Attended {
  Value result;
  Value scores, capped, masked, weights;  ///< The steps to it. Using one costs its memory.
};

/// Neighbouring heads of the queries may share their keys and values. Its products are in the
/// queries' type, so halves can reach a device that takes nothing wider.
Attended attended(Value queries, Value keys, Value values, const Mask& mask, const Scoring& how);

/// Turns the first pairs of each head by angles given as [batch, tokens, pairs]. A pair is two
/// neighbours if `interleaved`, and otherwise one number from each half.
Value rotate(Value x, Value cosines, Value sines, bool interleaved);

}  // namespace graft::onnx
