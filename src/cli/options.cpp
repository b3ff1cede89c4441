// `graft options`: lists every option, with the value that it has under the given flags.
#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/command.h"
#include "cli/print.h"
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

class ListOptions final : public Command {
 public:
  std::vector<Flag> flags() override { return {{"--json", "", "Print JSON", &json_}}; }

  void run(const Options& options) override {
    const Settings settings(options);
    const std::vector<OptionSpec> specs = list_options(settings);
    refuse_unknown(specs, settings);
    json_ ? print_json(as_json(specs, settings)) : print(as_text(specs, settings));
  }

 private:
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> options_command() { return std::make_unique<ListOptions>(); }

}  // namespace graft
