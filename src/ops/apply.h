// Adding ops to a graph. What can be known now is worked out now: small constants fold, and so do
// small integer tensors of symbolic sizes, which is how a Shape-Gather-Concat chain vanishes.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace graft {

/// Shapes are short. A longer list of sizes is data, and is better computed by a kernel.
constexpr int64_t most_sizes = 64;

Values apply_op(Graph& graph, const Op& op, Values operands, Attrs attrs = {});
/// For an op with one result and at least one operand.
Value apply_op(const Op& op, Values operands, Attrs attrs = {});

Value scalar(Graph& graph, DType dtype, double number);
inline Value scalar_like(Value x, double number) { return scalar(x.graph(), x.dtype(), number); }
/// A tensor of sizes. One that is not integral is cast from i64.
Value sizes(Graph& graph, const std::vector<Size>& contents, const Ints& shape,
            DType dtype = DType::i64);

/// The number, if `value` is known to hold just one, however often. Integers past 2^53 do not
/// count.
std::optional<double> known_scalar(Value value);
/// The elements of a small integer or boolean tensor, if they are known as sizes.
std::optional<std::vector<Size>> known_sizes(Value value);
/// The elements, if they depend on no input's data. Symbols that they depend on are specialised.
std::optional<Tensor> known_tensor(Value value);

}  // namespace graft
