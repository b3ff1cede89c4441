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

/// One replacement, while the pass that makes it is under way.
struct Firing {
  std::string_view rule;
  Value old, fresh;
  const Rebuild& pass;
};

using FiringHook = std::function<void(const Firing&)>;

/// Applies the rules until none fires.
Graph rewrite(const Graph& graph, const Rules& rules, const FiringHook& fired = {});

/// Spelled-out patterns become composites, which a device may take whole.
const Rules& raising_rules();
/// The same results for less work.
const Rules& simplifying_rules();

}  // namespace graft
