// The rewrite engine. Rules are data; it does the walking, matching and rewiring.
#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "transform/pattern.h"

namespace graft {

struct Rule {
  /// Builds the replacement in the new graph, or declines with a null value.
  using Builder = Value (*)(const pattern::Match&);

  std::string_view name;
  pattern::Pattern pattern;
  /// It is broadcast to the shape of what it replaces.
  std::variant<pattern::Pattern, Builder> replacement;
  bool (*condition)(const pattern::Match&) = nullptr;
};

using Rules = std::vector<Rule>;

/// Applies the rules until none fires. `fired` gets the name of each firing, in order.
Graph rewrite(const Graph& graph, const Rules& rules,
              std::vector<std::string_view>* fired = nullptr);

/// Spelled-out patterns become composites, which a device may take whole.
const Rules& raising_rules();
/// The same results for less work.
const Rules& simplifying_rules();

}  // namespace graft
