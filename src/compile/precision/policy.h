// The precision that the user asks for, node by node.
#pragma once

#include <set>

#include "base/options.h"
#include "compile/precision/overrides.h"

namespace graft {

struct Ruling {
  List list;
  const Override* by = nullptr;  ///< Null if it is the usual one.

  bool gives_types() const { return by != nullptr && !by->operands.empty(); }
};

class PrecisionPolicy {
 public:
  /// Reads the files that the settings name.
  explicit PrecisionPolicy(const Settings& settings);

  const std::string& name() const { return name_; }
  const Mode& mode() const { return mode_; }
  /// Whether it asks for nothing but the model's own types.
  bool is_idle() const { return mode_.names.front() == "keep" && overrides_.empty(); }

  /// A node's name beats its type. A node made for several of the user's gets the widest of their
  /// rulings, except that a product heeds only those that are products.
  Ruling of(const Node& node) const;
  /// Whether a product that the model has in halves may stay in them, if the device needs that.
  bool spares(const Node& node) const;
  /// Whether its sums need not be rounded then. Where the user asks for halves, they are.
  bool may_widen(const Node& node) const;

  /// Takes note of the names in a graph, as it was imported.
  void read(const Graph& imported);
  /// Warns of the names that are no op type, and that no graph had.
  void warn_of_unknown_names() const;

 private:
  Ruling for_origin(const Node& node, const Origin* origin) const;

  std::string name_;
  const Mode& mode_;
  Overrides overrides_;  ///< The strongest first.
  std::set<std::string> seen_;
};

}  // namespace graft
