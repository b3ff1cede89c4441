// Choosing who computes each node.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "device/device.h"

namespace graft {

struct Choice {
  const Provider* provider = nullptr;  ///< Null for a composite that has to be decomposed.
  Terms terms;
  /// If that is not on the requested device: what the device said.
  std::string reason;
};

class Placer {
 public:
  /// The first device is the requested one. The others are fallen back on, in order.
  Placer(const std::vector<std::unique_ptr<Device>>& devices, const std::string& preferred_kind);

  const Choice& choose(const Node& node);
  /// From now on the provider is taken to refuse such nodes.
  void ban(const Provider& provider, const Node& node, const std::string& reason);
  const Device& requested() const { return requested_; }

 private:
  const Device& requested_;
  std::vector<const Provider*> providers_;
  std::unordered_map<uint64_t, Choice> choices_;
  std::map<std::pair<const Provider*, uint64_t>, std::string> bans_;
};

/// Replaces each composite that the requested device does not take whole by its decomposition.
Graph decompose_refused(const Graph& graph, Placer& placer);

}  // namespace graft
