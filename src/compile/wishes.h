// What the user wants for each node: the options `provider`, `host_ops`, `math` and the like.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/options.h"
#include "ir/graph.h"

namespace graft {

/// Why work is on the host although the device was asked for.
enum class Exile {
  none,
  refused,  ///< No provider of the device takes it.
  pinned,   ///< By `host_ops`.
  island,   ///< It would not pay for its transfers.
};

struct Wish {
  std::string_view kind;  ///< Of the provider to try first.
  Exile exile = Exile::none;
};

/// A name in the options stands for a node of the user's model, or for an op type in any case.
class Wishes {
 public:
  explicit Wishes(const Settings& settings) : settings_(settings) {}

  /// A node that was made from several of the user's follows the wish for any of them.
  Wish of(const Node& node) const;
  bool is_precise(const Node& node) const;
  /// The user's node that `dump_ops` names, if it was made from one.
  const Origin* watched(const Node& node) const;

  /// By the name of a node. The user's own wishes beat these.
  std::map<std::string, std::string> tuned_providers;

  /// Takes note of the names in a graph, as it was imported.
  void read(const Graph& imported);
  /// Warns of the names that no graph had, which are most likely misspelt.
  void warn_of_unknown_names() const;

 private:
  /// Each with its option.
  Assignments names() const;

  const Settings& settings_;
  std::set<std::string> found_, op_types_;
};

}  // namespace graft
