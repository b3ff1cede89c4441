// Ops that the ranks of a group compute together. Their gradients are those of the sum of all the
// ranks' losses. In a group of one they add no node.
#pragma once

#include "cluster/exchange.h"
#include "ops/apply.h"

namespace graft {

struct Group {
  Ints ranks = {0};  ///< In the job.
  int64_t self = 0;  ///< A position among those, as is each `root`.

  int64_t size() const { return std::ssize(ranks); }
};

using Reduction = Exchange::Reduction;

Value broadcast_from(Value x, const Group& group, int64_t root);
Value all_reduce(Value x, const Group& group, Reduction reduction = Reduction::sum);
/// The other ranks get zeros.
Value reduce_to(Value x, const Group& group, int64_t root, Reduction reduction = Reduction::sum);

// These three join along the first axis, and cut it into a part for each rank.
Value all_gather(Value x, const Group& group);
Value reduce_scatter(Value x, const Group& group, Reduction reduction = Reduction::sum);
Value all_to_all(Value x, const Group& group);

// A token is an empty vector. It is what leads a gradient to a send, and on from a receive.
Value token(Graph& graph, DType dtype);
/// Both ends are ranks of the job. It gives a token.
Value send(Value x, int64_t from, int64_t to);
/// A tensor of the token's type.
Value receive(Value token, Shape shape, int64_t from, int64_t to);
Value barrier(Value token, const Group& group);

/// What a collective node does, at these sizes.
Exchange exchange_of(const Node& node, std::span<const int64_t> symbols);

}  // namespace graft
