// What each value of the option `precision` asks for, and how ops are sorted for it.
#pragma once

#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace graft {

/// From the narrowest to the widest.
enum class List { allow, follow, deny };

/// How a node on floats may be computed.
enum class Width {
  wide,       ///< In f32.
  narrow,     ///< In the mode's half.
  following,  ///< In that half, if all that it reads is in it already.
  mixed,      ///< From halves, into f32.
  lean,       ///< In f32, from weights that are stored in the half.
  split,      ///< The same, on two halves for each f32: see `split_product`.
};

/// The first that the device can do is taken. If it can do none, the host does the work in f32.
using Widths = std::vector<Width>;

struct Mode {
  std::vector<std::string_view> names;  ///< Ours, and Ascend's for the same.
  DType half;
  Widths allowed, following, denied;  ///< For the ops on each list.
  bool is_mixed = false;              ///< Whether the lists are the user's to change.
  bool narrows_f64 = false;

  const Widths& widths(List list) const {
    return list == List::allow ? allowed : list == List::follow ? following : denied;
  }
};

const Mode& mode_named(std::string_view name);

/// Nothing for a composite that is judged by its parts.
std::optional<List> usual_list(const Node& node);
/// A matmul, a convolution, or a composite around one.
bool is_product(const Node& node);
/// A total or a mean of many elements, which is not also normalised.
bool is_sum(const Node& node);
bool is_square(const Node& node);
/// Such an op is computed in f32, whatever its operands and results are rounded to.
bool accumulates(const Node& node);

}  // namespace graft
