#include "compile/switches.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "codegen/simd/simd.h"

namespace graft {
namespace {

const std::string rewrites = "rewrites", fusions = "fusions", kernels = "special-kernels";

/// Kernels count on it: see `simplifying_rules`.
constexpr std::string_view needed_rule = "nothing";

const std::multimap<std::string, std::string_view> ascend_passes = {
    {"AutomaticUbFusion", fusion::consumers},
    {"AutomaticUbFusion", fusion::producers},
    {"TbeEltwiseFusionPass", fusion::consumers},
    {"TbeMultiOutputFusionPass", fusion::siblings},
    {"ConvBatchnormFusionPass", "conv-norm"},
    {"ConvBatchnormFusionPass", "conv-bias-norm"},
    {"GeluFusionPass", "gelu"},
    {"LayerNormFusionPass", "layer-norm"}};

/// Ours are in lower case. One of those with a capital is a slip, not a pass of Ascend's.
bool is_in_camel_case(const std::string& name) {
  return std::ranges::count_if(name, [](unsigned char c) { return std::isupper(c) != 0; }) > 1 &&
         name.find('-') == std::string::npos;
}

bool is_switched_on(const JsonValue& value) {
  const std::string word = lower_case(trimmed(value.text()));
  if (word != "on" && word != "off" && word != "true" && word != "false")
    throw value.mistaken_for(R"("on" or "off")");
  return word == "on" || word == "true";
}

}  // namespace

const std::vector<Switch>& all_switches() {
  static const std::vector<Switch> all = [] {
    std::vector<Switch> list;
    for (const Rules* rules : {&raising_rules(), &simplifying_rules()})
      for (const Rule& rule : *rules)
        if (rule.name != needed_rule) list.push_back({std::string(rule.name), rewrites});
    for (const simd::Tailoring& each : simd::tailorings())
      list.push_back({std::string(each.name), kernels});
    for (const std::string_view name : {fusion::consumers, fusion::producers, fusion::siblings,
                                        fusion::epilogues, fusion::subgraphs})
      list.push_back({std::string(name), fusions});
    return list;
  }();
  return all;
}

Switches::Switches(const Settings& settings) {
  if (settings.optimization < 1) set(rewrites, false);
  if (settings.optimization < 2) set(kernels, false);
  if (settings.optimization < 2 || !settings.fusion) set(fusions, false);
  if (!settings.fusion_switch_file.empty()) read_file(settings.fusion_switch_file);
  // A single name beats its group, wherever it stands.
  Assignments given = settings.switches;
  std::stable_partition(given.begin(), given.end(), [](const auto& each) {
    return std::ranges::count(all_switches(), lower_case(each.first), &Switch::group) > 0;
  });
  for (const auto& [name, state] : given) set(name, state == "on");
  if (!foreign_.empty())
    warn(sformat("graft has nothing like Ascend's {}; `graft options --switches` lists what it has",
                 join(foreign_)));
}

void Switches::set(const std::string& name, bool on) {
  for (auto [pass, end] = ascend_passes.equal_range(name); pass != end; ++pass)
    set(std::string(pass->second), on);
  bool is_known = ascend_passes.contains(name);
  std::vector<std::string> names = {rewrites, kernels, fusions};
  for (const std::string word = lower_case(name); const Switch& each : all_switches()) {
    names.push_back(each.name);
    if (word != each.name && word != each.group) continue;
    is_known = true;
    on ? void(off_.erase(each.name)) : void(off_.insert(each.name));
  }
  if (is_known) return;
  if (!is_in_camel_case(name))
    throw bad_input("there is no switch '{}'", name)
        .remedy(nearest(name, names).empty() ? "graft options --switches" : suggest(name, names));
  foreign_.push_back(name);
}

void Switches::read_file(const std::string& path) {
  const std::string text = read_text(path, "fusion switch file");
  try {
    const JsonValue file = JsonValue::parse(text);
    for (const JsonValue& group : file.at("Switch").members()) {
      const std::string kind(group.key());
      if (kind != "GraphFusion" && kind != "UBFusion")
        throw bad_input("there is no group '{}'", kind)
            .remedy(suggest(kind, {"GraphFusion", "UBFusion"}))
            .at(group.place());
      if (const std::optional<JsonValue> all = group.find("ALL"))
        set(kind == "GraphFusion" ? rewrites : fusions, is_switched_on(*all));
    }
    for (const JsonValue& group : file.at("Switch").members())
      for (const JsonValue& pass : group.members())
        if (pass.key() != "ALL") set(std::string(pass.key()), is_switched_on(pass));
  } catch (const Error& error) {
    throw error.at(path);
  }
}

Rules Switches::those_on(Rules rules) const {
  std::erase_if(rules, [&](const Rule& rule) { return !is_on(rule.name); });
  return rules;
}

}  // namespace graft
