// Finds the ways in which a kernel's ops can agree on a type, or a layout, for each tensor.
//
// The answer is that of a depth-first search in op order, which would take exponential time. But
// the offers of every op form a *chain*: of any two, one is at least as wide (or as tiled) in every
// tensor. So once each tensor keeps only values that some offer of each of its ops supports, the
// least of them are a solution, and a search that prunes in that way never meets a dead end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

namespace graft::akg {

/// A value, below 32, for each of some tensors.
using Tuple = std::vector<uint8_t>;

/// What one op accepts, in its order of preference.
struct Rule {
  std::vector<size_t> tensors;
  std::vector<Tuple> offers;

  auto operator<=>(const Rule&) const = default;
};

/// The first rule that cannot be met together with those before it.
struct Conflict {
  size_t rule;
  /// For each of its tensors, the values that those leave open, as bits.
  std::vector<uint32_t> open;
};

struct TooMany {};

/// The distinct values of `ports`, in the order in which the search would first meet them. Each
/// port must be in some rule.
std::variant<std::vector<Tuple>, Conflict, TooMany> search(const std::vector<Rule>& rules,
                                                           const std::vector<size_t>& ports,
                                                           size_t most_answers);

}  // namespace graft::akg
