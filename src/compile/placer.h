// Choosing who computes one node.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "compile/wishes.h"
#include "device/device.h"
#include "transform/fold.h"

namespace graft {

/// The requested device, and then those to fall back on, which all compute in host memory.
using Devices = std::vector<std::shared_ptr<Device>>;

struct Choice {
  const Provider* provider = nullptr;  ///< Null for a composite that has to be decomposed.
  Terms terms;
  Exile exile = Exile::none;
  /// Why it is not on the requested device, or not with the kind of provider that was wished for.
  std::string reason;
  double cost = 1;  ///< See `graft_terms`.
  /// The device's other providers that would do as well, but for their cost.
  std::vector<const Provider*> rivals;
};

class Placer {
 public:
  explicit Placer(const Devices& devices);

  /// Of the device's providers that take the node: one of the kind wished for, else the cheapest,
  /// else the first. If none does, a composite is decomposed, and a primitive falls back.
  /// The answer is valid until `forget`.
  const Choice& choose(const Node& node, const std::vector<Known>& known, Wish wish);
  /// Answers may depend on hints and bans.
  void forget();
  /// What one provider says, unless it is banned.
  Answer ask(const Provider& provider, const Region& region) const;
  /// For a choice that was made elsewhere, and has to last as long as those made here.
  const Choice& keep(Choice choice) { return kept_.emplace_back(std::move(choice)); }

  /// The provider is taken to refuse such nodes, until the next graph: the trouble may pass.
  void ban(const Provider& provider, const Node& node, const std::string& reason);
  /// Whether any provider has been banned for it.
  bool has_failed(const Node& node) const;
  void lift_bans() { bans_.clear(); }
  /// One hang may be that kernel's fault. After two, the provider is taken to refuse everything.
  void note_hang(const Provider& provider, const std::string& reason);

  Device& requested() const { return *devices_.front(); }
  const Device& host() const { return *devices_[devices_.size() > 1 ? 1 : 0]; }

 private:
  Choice choose_on(const Device& device, const Region& region, std::string_view kind) const;
  Choice choose_for_collective(const Region& region, Exile exile) const;

  const Devices& devices_;
  std::map<std::tuple<uint64_t, std::string_view, Exile>, Choice> choices_;
  std::deque<Choice> kept_;
  std::map<std::pair<const Provider*, uint64_t>, std::string> bans_;
  std::multimap<const Provider*, std::string> hangs_;
};

}  // namespace graft
