#include "compile/precision/policy.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"

namespace graft {
namespace {

/// Of equals, the user's is preferred.
std::pair<List, bool> width_of(const Ruling& ruling) { return {ruling.list, ruling.by != nullptr}; }

}  // namespace

PrecisionPolicy::PrecisionPolicy(const Settings& settings)
    : name_(settings.precision),
      mode_(mode_named(name_)),
      overrides_(read_precision_ops(settings.precision_ops)) {
  auto append = [&](const Overrides& more) {
    overrides_.insert(overrides_.end(), more.begin(), more.end());
  };
  auto unmixed = [&](std::string_view what) {
    return bad_input("{} changes the lists of a mixed mode, but precision is '{}'", what, name_)
        .remedy("set precision=mixed_fp16 or mixed_bf16");
  };
  for (const Override& rule : overrides_)
    if (rule.operands.empty() && rule.list != List::deny && !mode_.is_mixed)
      throw unmixed(rule.place);
  if (!settings.customize_dtypes.empty()) {
    const Overrides rules = read_dtypes_file(settings.customize_dtypes);
    if (name_.find("origin") == std::string::npos) {
      append(rules);
    } else {
      warn(sformat("customize_dtypes is ignored under '{}', as on Ascend; try: precision=keep",
                   name_));
    }
  }
  if (!settings.modify_mixlist.empty()) {
    append(read_mixlist(settings.modify_mixlist));
    if (!mode_.is_mixed) throw unmixed("modify_mixlist");
  }
}

Ruling PrecisionPolicy::for_origin(const Node& node, const Origin* origin) const {
  constexpr int by_name = 4;
  Ruling ruling{usual_list(node).value_or(List::deny)};
  const List usual = ruling.list;
  int best = 0;
  for (const Override& rule : overrides_) {
    const int fit = origin != nullptr && !rule.node.empty() && origin->name == rule.node ? by_name
                    : rule.type ? rule.type->fit(node, origin)
                                : 0;
    if (fit <= best || rule.removed_from.value_or(usual) != usual) continue;
    best = fit;
    ruling = {rule.operands.empty()            ? rule.list
              : is_half(rule.operands.front()) ? List::allow
                                               : List::deny,
              &rule};
  }
  return ruling;
}

Ruling PrecisionPolicy::of(const Node& node) const {
  if (overrides_.empty() || node.origins.empty()) return for_origin(node, nullptr);
  Origins heeded = node.origins;
  if (is_product(node))
    std::erase_if(heeded, [](auto& each) { return !OpName::is_product(*each); });
  std::vector<Ruling> rulings;
  for (const auto& origin : heeded.empty() ? node.origins : heeded)
    rulings.push_back(for_origin(node, origin.get()));
  return std::ranges::max(rulings, {}, width_of);
}

bool PrecisionPolicy::spares(const Node& node) const {
  return name_ != "fp32" && of(node).by == nullptr && mode_.allowed.front() != Width::mixed;
}

bool PrecisionPolicy::may_widen(const Node& node) const {
  return mode_.allowed.front() == Width::wide && of(node).by == nullptr;
}

void PrecisionPolicy::read(const Graph& imported) {
  if (std::ranges::all_of(overrides_, &std::string::empty, &Override::node)) return;
  for (const Node& node : imported.nodes())
    for (const auto& origin : node.origins) seen_.insert(origin->name);
}

void PrecisionPolicy::warn_of_unknown_names() const {
  for (const Override& rule : overrides_) {
    if (rule.node.empty() || seen_.contains(rule.node) || (rule.type && rule.type->is_known()))
      continue;
    std::string near = nearest(rule.node, {seen_.begin(), seen_.end()});
    if (near.empty()) near = OpName(rule.node).nearest_known();
    warn(sformat("{}: no {} '{}' was computed{}", rule.place,
                 rule.type ? "op type or node" : "node", rule.node,
                 near.empty() ? "" : sformat("; did you mean '{}'?", near)));
  }
}

}  // namespace graft
