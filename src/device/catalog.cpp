#include "device/catalog.h"

#include "base/error.h"
#include "device/device.h"

namespace graft {
namespace {

/// As the `device` option takes them.
std::vector<std::string> known_devices(const Settings& settings) {
  std::vector<std::string> names;
  for (const auto& [name, path] : installed_plugins(settings)) names.push_back(name);
  names.emplace_back("ref");
  const std::string chosen = split_device(settings.device).first;
  if (is_plugin_path(chosen)) names.push_back(chosen);
  return names;
}

}  // namespace

std::vector<CatalogEntry> list_devices(const Settings& settings) {
  check_plugin_options(settings);

  std::vector<CatalogEntry> entries;
  for (const std::string& name : known_devices(settings))
    for (int32_t index = 0, count = 1; index < count; ++index) {
      CatalogEntry& entry = entries.emplace_back();
      entry.name = index == 0 ? name : sformat("{}:{}", name, index);
      try {
        const std::shared_ptr<Device> device = open_device(entry.name, settings);
        device->driver()->check(device->calls().count(&count), "be found");
        entry.plugin = device->driver()->plugin.path;
        if (const char* text = device->description().text) entry.description = text;
        for (const auto& provider : device->providers())
          entry.providers.emplace_back(provider->name, provider->kind_name());
      } catch (const Error& error) {
        entry.problem = error.what();
      }
    }
  return entries;
}

std::vector<OptionSpec> list_options(const Settings& settings) {
  std::vector<OptionSpec> options = option_table();
  for (const std::string& name : known_devices(settings)) {
    try {
      for (const OptionSpec& spec : load_plugin(name, settings).options)
        if (std::ranges::count(options, spec.name, &OptionSpec::name) == 0) options.push_back(spec);
    } catch (const Error&) {
      // `graft devices` says why.
    }
  }
  return options;
}

void check_plugin_options(const Settings& settings) {
  if (settings.plugin_options().empty()) return;
  std::vector<std::string> names;
  for (const OptionSpec& spec : list_options(settings)) {
    settings.value(spec);
    names.push_back(spec.name);
  }
  for (const std::string& name : settings.plugin_options())
    if (std::ranges::count(names, name) == 0)
      throw bad_input("there is no option '{}'", name).remedy(suggest(name, names));
}

}  // namespace graft
