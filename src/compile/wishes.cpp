#include "compile/wishes.h"

#include <strings.h>

#include <algorithm>

#include "base/log.h"

namespace graft {
namespace {

bool goes_by(const Origin& origin, const std::string& name) {
  return origin.name == name || strcasecmp(origin.op.c_str(), name.c_str()) == 0;
}

bool goes_by(const Node& node, const std::string& name) {
  if (node.origins.empty()) return node.op->name == name;
  return std::ranges::any_of(node.origins, [&](const auto& each) { return goes_by(*each, name); });
}

/// A node's own name beats its type. Null if neither is there.
const std::string* exception_for(const Node& node, const Assignments& exceptions) {
  for (const auto& [name, choice] : exceptions)
    for (const auto& origin : node.origins)
      if (origin->name == name) return &choice;
  for (const auto& [name, choice] : exceptions)
    if (goes_by(node, name)) return &choice;
  return nullptr;
}

}  // namespace

Wish Wishes::of(const Node& node) const {
  const std::string* kind = exception_for(node, settings_.provider_ops);
  if (kind == nullptr && settings_.provider == "auto" && !node.origins.empty())
    if (const auto tuned = tuned_providers.find(node.origins.front()->name);
        tuned != tuned_providers.end())
      kind = &tuned->second;
  const bool is_pinned = std::ranges::any_of(
      settings_.host_ops, [&](const std::string& name) { return goes_by(node, name); });
  return {kind != nullptr ? *kind : settings_.provider, is_pinned ? Exile::pinned : Exile::none};
}

bool Wishes::is_precise(const Node& node) const {
  const std::string* math = exception_for(node, settings_.math_ops);
  return (math != nullptr ? *math : settings_.math) == "precise";
}

const Origin* Wishes::watched(const Node& node) const {
  if (settings_.debugging.dump == "off") return nullptr;
  for (const std::string& name : settings_.debugging.dump_ops)
    for (const auto& origin : node.origins)
      if (goes_by(*origin, name)) return origin.get();
  return nullptr;
}

Assignments Wishes::names() const {
  Assignments names;
  for (const std::string& name : settings_.host_ops) names.emplace_back(name, "host_ops");
  for (const auto& [name, kind] : settings_.provider_ops) names.emplace_back(name, "provider_ops");
  for (const auto& [name, math] : settings_.math_ops) names.emplace_back(name, "math_ops");
  for (const std::string& name : settings_.debugging.dump_ops) names.emplace_back(name, "dump_ops");
  return names;
}

void Wishes::read(const Graph& imported) {
  const Assignments wanted = names();
  if (wanted.empty()) return;
  for (const Node& node : imported.nodes()) {
    for (const auto& [name, option] : wanted)
      if (goes_by(node, name)) found_.insert(name);
    for (const auto& origin : node.origins) op_types_.insert(origin->op);
  }
}

void Wishes::warn_of_unknown_names() const {
  for (const auto& [name, option] : names())
    if (!found_.contains(name))
      warn(sformat("{} names '{}', but no such op type or node was computed; try: {}", option, name,
                   suggest(name, {op_types_.begin(), op_types_.end()})));
}

}  // namespace graft
