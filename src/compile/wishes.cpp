#include "compile/wishes.h"

#include <strings.h>

#include <algorithm>

#include "base/log.h"

namespace graft {
namespace {

bool goes_by(const Node& node, const std::string& name) {
  if (node.origins.empty()) return node.op->name == name;
  return std::ranges::any_of(node.origins, [&](const auto& origin) {
    return origin->name == name || strcasecmp(origin->op.c_str(), name.c_str()) == 0;
  });
}

}  // namespace

Wish Wishes::of(const Node& node) const {
  auto names_it = [&](const std::string& name) { return goes_by(node, name); };
  const auto exception = std::ranges::find_if(
      settings_.provider_ops, [&](const auto& entry) { return names_it(entry.first); });
  return {exception != settings_.provider_ops.end() ? exception->second : settings_.provider,
          std::ranges::any_of(settings_.host_ops, names_it) ? Exile::pinned : Exile::none};
}

std::vector<std::string> Wishes::names() const {
  std::vector<std::string> names = settings_.host_ops;
  for (const auto& [name, kind] : settings_.provider_ops) names.push_back(name);
  return names;
}

void Wishes::read(const Graph& imported) {
  const std::vector<std::string> wanted = names();
  if (wanted.empty()) return;
  for (const Node& node : imported.nodes()) {
    for (const std::string& name : wanted)
      if (goes_by(node, name)) found_.insert(name);
    for (const auto& origin : node.origins) op_types_.insert(origin->op);
  }
}

void Wishes::warn_of_unknown_names() const {
  for (const std::string& name : names())
    if (!found_.contains(name))
      warn(sformat("{} names '{}', but no such op type or node was computed; try: {}",
                   std::ranges::count(settings_.host_ops, name) > 0 ? "host_ops" : "provider_ops",
                   name, suggest(name, {op_types_.begin(), op_types_.end()})));
}

}  // namespace graft
