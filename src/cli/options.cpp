// `graft options`: lists every option, with the value that it has under the given flags.
#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/ascend_options.h"
#include "base/error.h"
#include "cli/command.h"
#include "cli/print.h"
#include "compile/switches.h"
#include "device/catalog.h"

namespace graft {
namespace {

using Json = nlohmann::ordered_json;

/// Two defaults are worked out from the machine, and so are not in the table.
std::string effective_value(const OptionSpec& spec, const Settings& settings) {
  if (spec.name == "threads") return std::to_string(settings.threads);
  if (spec.name == "cache_dir") return settings.cache_dir;
  return settings.value(spec);
}

Json as_json(const std::vector<OptionSpec>& specs, const Settings& settings) {
  Json list = Json::array();
  for (const OptionSpec& spec : specs)
    list.push_back({{"name", spec.name},
                    {"type", spec.type_name()},
                    {"choices", spec.choices},
                    {"default", spec.fallback},
                    {"value", effective_value(spec, settings)},
                    {"variable", spec.variable()},
                    {"help", spec.help}});
  return list;
}

std::string as_text(const std::vector<OptionSpec>& specs, const Settings& settings) {
  std::string text;
  for (const OptionSpec& spec : specs)
    text += sformat("{}={}  ({}; {})\n    {}\n", spec.name, effective_value(spec, settings),
                    spec.choices.empty() ? spec.type_name() : join(spec.choices, " | "),
                    spec.variable(), spec.help);
  return text;
}

/// No plugin is opened for a run here, so none would notice a misspelt option of its own.
void refuse_unknown(const std::vector<OptionSpec>& specs, const Settings& settings) {
  std::vector<std::string> names(specs.size());
  std::transform(specs.begin(), specs.end(), names.begin(), std::mem_fn(&OptionSpec::name));
  for (const std::string& name : settings.plugin_options())
    if (std::find(names.begin(), names.end(), name) == names.end())
      throw bad_input("there is no option '{}'", name).remedy(suggest(name, names));
}

/// As text, it is a table in Markdown.
void list_ascend_options(bool as_json) {
  Json list = Json::array();
  std::string text = "| Ascend's option | ours | how, or why not |\n|---|---|---|\n";
  for (const auto& [name, ours, note, translate] : ascend_options()) {
    list.push_back(
        {{"name", name}, {"maps_to", ours.empty() ? Json() : Json(ours)}, {"note", note}});
    text += sformat("| `{}` | {} | {} |\n", name, ours.empty() ? "none" : "`" + ours + "`", note);
  }
  as_json ? print_json(list) : print(text);
}

void list_switches(const Switches& switches, bool as_json) {
  Json list = Json::array();
  Table rows = {{"SWITCH", "GROUP", "STATE"}};
  for (const auto& [name, group] : all_switches()) {
    rows.push_back({name, group, switches.is_on(name) ? "on" : "off"});
    list.push_back({{"name", name}, {"group", group}, {"value", rows.back().back()}});
  }
  as_json ? print_json(list) : print_table(rows);
}

class ListOptions final : public Command {
 public:
  std::vector<Flag> flags() override {
    return {{"--switches", "", "List the rewrites and fusions instead", &switches_},
            {"--ascend", "", "List Ascend's options instead, with what they mean here", &ascend_},
            {"--json", "", "Print JSON", &json_}};
  }

  void run(const Options& options) override {
    const Settings settings(options);
    const std::vector<OptionSpec> specs = list_options(settings);
    refuse_unknown(specs, settings);
    if (switches_ && ascend_)
      throw bad_input("--switches and --ascend are two lists").remedy("one at a time");
    const Switches switches(settings);
    if (switches_) return list_switches(switches, json_);
    if (ascend_) return list_ascend_options(json_);
    json_ ? print_json(as_json(specs, settings)) : print(as_text(specs, settings));
  }

 private:
  bool switches_ = false, ascend_ = false, json_ = false;
};

}  // namespace

std::unique_ptr<Command> options_command() { return std::make_unique<ListOptions>(); }

}  // namespace graft
