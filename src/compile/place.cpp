#include "compile/place.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "ops/elementwise.h"
#include "transform/fold.h"
#include "transform/rebuild.h"

namespace graft {
namespace {

/// A node keeps its provider when it is given layouts. Only a conversion is all about them.
uint64_t key_of(const Node& node) {
  if (!node.is(op::copy)) return node.signature();
  return hash_bytes(sformat("{} {}", node.operands[0].type(), node.type()));
}

}  // namespace

Placer::Placer(const std::vector<std::unique_ptr<Device>>& devices,
               const std::string& preferred_kind)
    : requested_(*devices.front()) {
  for (const auto& device : devices) {
    const auto first = std::ssize(providers_);
    for (const auto& provider : device->providers()) providers_.push_back(provider.get());
    if (device == devices.front())
      std::stable_partition(providers_.begin() + first, providers_.end(),
                            [&](const Provider* p) { return p->kind_name() == preferred_kind; });
  }
}

const Choice& Placer::choose(const Node& node) {
  const uint64_t key = key_of(node);
  if (const auto found = choices_.find(key); found != choices_.end()) return found->second;
  std::vector<std::string> reasons;
  for (const Provider* provider : providers_) {
    const bool at_home = &provider->device == &requested_;
    if (!at_home && node.is(Op::Kind::composite)) break;
    const auto ban = bans_.find({provider, key});
    auto answer = ban != bans_.end() ? Refusal{ban->second} : provider->supports(node);
    if (auto* terms = std::get_if<Terms>(&answer))
      return choices_[key] = {provider, std::move(*terms),
                              at_home           ? ""
                              : reasons.empty() ? "it has no providers"
                                                : join(reasons, "; ")};
    if (at_home)
      reasons.push_back(sformat("{}: {}", provider->name, std::get<Refusal>(answer).reason));
  }
  if (!node.is(Op::Kind::composite))
    throw failure("no device can compute it: {}", join(reasons, "; "));
  return choices_[key];
}

void Placer::ban(const Provider& provider, const Node& node, const std::string& reason) {
  bans_.emplace(std::pair(&provider, key_of(node)), reason);
  choices_.erase(key_of(node));
}

Graph decompose_refused(const Graph& graph, Placer& placer) {
  Graph current;
  // A decomposition may hold composites in turn.
  for (bool first = true, changed = true; changed; first = false) {
    changed = false;
    const Graph& old = first ? graph : current;
    std::vector<Known> known;
    judge_new_nodes(old, known);
    Rebuild pass(old);
    current = pass.run([&](const Node& node) {
      // Constants are folded by the host, which knows only primitives.
      if (!node.is(Op::Kind::composite) ||
          (known[node.id] == Known::at_run_time && placer.choose(node).provider != nullptr))
        return pass.copy(node);
      changed = true;
      return node.op->decompose(node.attrs, pass.operands(node));
    });
  }
  return current;
}

}  // namespace graft
