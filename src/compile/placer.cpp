#include "compile/placer.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/hash.h"
#include "device/region_view.h"
#include "ops/elementwise.h"

namespace graft {
namespace {

/// A node keeps its provider when it is given layouts. Only a conversion is all about them.
uint64_t sort_of(const Node& node) {
  if (!node.is(op::copy)) return node.signature();
  return hash_bytes(sformat("{} {}", node.operands[0].type(), node.type()));
}

/// All that a provider is shown of it.
uint64_t looks_of(const Node& node, const std::vector<Known>& known) {
  uint64_t looks = sort_of(node);
  for (const Value operand : node.operands) {
    if (const Layout& layout = operand.type().layout; !layout.is_plain())
      looks = hash_mix(looks, hash_bytes(layout.str()));
    const Tensor* constant = constant_of(operand);
    const bool is_shown = constant != nullptr && constant->count() <= small_count;
    looks = hash_mix(looks, is_shown ? operand->hash : static_cast<uint64_t>(known[operand.id()]));
  }
  return looks;
}

/// By reason: the providers who gave it.
using Refusals = std::map<std::string, std::vector<std::string>>;

std::string told(const Refusals& refusals) {
  std::vector<std::string> parts;
  for (const auto& [reason, names] : refusals) parts.push_back(join(names) + ": " + reason);
  return join(parts, "; ");
}

}  // namespace

Placer::Placer(const Devices& devices) : devices_(devices) {}

void Placer::forget() {
  choices_.clear();
  kept_.clear();
}

Answer Placer::ask(const Provider& provider, const Region& region) const {
  if (hangs_.count(&provider) > 1) return Refusal{hangs_.find(&provider)->second};
  const auto ban = bans_.find({&provider, sort_of(*region.anchor)});
  return ban != bans_.end() ? Refusal{ban->second} : provider.supports(region);
}

/// `exile` is set if nobody there wants the node, whole or in parts.
Choice Placer::choose_on(const Device& device, const Region& region, std::string_view kind) const {
  Choice best{.exile = Exile::refused};
  std::pair<bool, double> best_rank = {true, HUGE_VAL};
  Refusals refusals;
  Refusals refusals_of_kind;
  std::vector<const Provider*> takers;
  for (const auto& provider : device.providers()) {
    const bool is_wished = provider->kind_name() == kind;
    if (provider->has(GRAFT_LAST_RESORT) && !is_wished && best.exile == Exile::none) continue;
    Answer answer = ask(*provider, region);
    if (const auto* refusal = std::get_if<Refusal>(&answer); refusal && !refusal->wants_parts) {
      refusals[refusal->reason].push_back(provider->name);
      if (is_wished) refusals_of_kind[refusal->reason].push_back(provider->name);
      continue;
    }
    Offer* offer = std::get_if<Offer>(&answer);
    if (offer != nullptr) takers.push_back(provider.get());
    if (const std::pair rank = {!is_wished, offer != nullptr ? offer->cost : 1}; rank < best_rank) {
      best = offer != nullptr ? Choice{provider.get(), std::move(offer->terms)} : Choice();
      best.cost = rank.second;
      best_rank = rank;
    }
  }
  // Subgraphs stay as large as they can be, so a `graph` provider neither has nor is a rival.
  if (best.provider != nullptr && best.provider->kind != GRAFT_GRAPH)
    std::ranges::copy_if(takers, std::back_inserter(best.rivals), [&](const Provider* other) {
      return other != best.provider && other->kind != GRAFT_GRAPH &&
             (other->kind_name() != kind) == best_rank.first;
    });
  if (best_rank.first) best.reason = told(best.exile == Exile::none ? refusals_of_kind : refusals);
  if (device.providers().empty()) best.reason = "it has no providers";
  return best;
}

/// Every rank must decide alike, so only the user can keep it from the device. It is no fallback to
/// go through the host: that is where the network is.
Choice Placer::choose_for_collective(const Region& region, Exile exile) const {
  const Provider* own = exile == Exile::pinned ? nullptr : requested().own_collectives();
  const Provider& staged = (requested().space() == Space::host ? requested() : host()).network();
  const Provider& taker =
      own != nullptr && std::holds_alternative<Offer>(own->supports(region)) ? *own : staged;
  return {&taker, std::get<Offer>(taker.supports(region)).terms,
          exile == Exile::pinned ? exile : Exile::none};
}

const Choice& Placer::choose(const Node& node, const std::vector<Known>& known, Wish wish) {
  // These two are on the host's processor as it is.
  if (requested().name() == "cpu" || requested().name() == "ref") wish.exile = Exile::none;
  const std::tuple key = {looks_of(node, known), wish.kind, wish.exile};
  if (const auto found = choices_.find(key); found != choices_.end()) return found->second;

  const Region region = region_of(node, known);
  if (node.is(Op::Kind::collective))
    return choices_[key] = choose_for_collective(region, wish.exile);
  const bool is_composite = node.is(Op::Kind::composite);
  Choice at_home{.exile = wish.exile};
  if (wish.exile == Exile::none) {
    at_home = choose_on(requested(), region, wish.kind);
    if (at_home.exile == Exile::none || is_composite) return choices_[key] = std::move(at_home);
  }
  if (wish.exile == Exile::pinned) at_home.reason = "host_ops names it";
  if (wish.exile == Exile::island)
    at_home.reason = "it is too little work to pay for its transfers";

  for (const auto& device : std::span(devices_).subspan(1))
    if (Choice away = choose_on(*device, region, "auto");
        away.exile == Exile::none || is_composite) {
      away.exile = at_home.exile;
      away.reason = at_home.reason;
      return choices_[key] = std::move(away);
    }
  throw failure("no device can compute it: {}", at_home.reason);
}

bool Placer::has_failed(const Node& node) const {
  return std::ranges::any_of(bans_,
                             [&](const auto& ban) { return ban.first.second == sort_of(node); });
}

void Placer::ban(const Provider& provider, const Node& node, const std::string& reason) {
  bans_.emplace(std::pair(&provider, sort_of(node)), reason);
}

void Placer::note_hang(const Provider& provider, const std::string& reason) {
  hangs_.emplace(&provider, reason);
}

}  // namespace graft
