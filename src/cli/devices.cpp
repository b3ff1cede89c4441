// `graft devices`: lists the devices, their providers, and why any cannot be used.
#include <nlohmann/json.hpp>

#include "base/format.h"
#include "cli/command.h"
#include "cli/print.h"
#include "device/catalog.h"

namespace graft {
namespace {

using Json = nlohmann::ordered_json;

Json as_json(const std::vector<CatalogEntry>& devices) {
  Json list = Json::array();
  for (const CatalogEntry& device : devices) {
    Json providers = Json::array();
    for (const auto& [name, kind] : device.providers)
      providers.push_back({{"name", name}, {"kind", kind}});
    list.push_back({{"name", device.name},
                    {"available", device.problem.empty()},
                    {"description", device.description},
                    {"providers", providers},
                    {"plugin", device.plugin},
                    {"problem", device.problem}});
  }
  return list;
}

Table as_table(const std::vector<CatalogEntry>& devices) {
  Table rows = {{"DEVICE", "PROVIDERS", "DESCRIPTION"}};
  for (const CatalogEntry& device : devices) {
    std::vector<std::string> providers;
    for (const auto& [name, kind] : device.providers)
      providers.push_back(name == kind ? name : sformat("{} ({})", name, kind));
    rows.push_back(
        {device.name, join(providers),
         device.problem.empty() ? device.description : "unavailable: " + device.problem});
  }
  return rows;
}

class ListDevices final : public Command {
 public:
  std::vector<Flag> flags() override { return {{"--json", "", "Print JSON", &json_}}; }

  void run(const Options& options) override {
    const std::vector<CatalogEntry> devices = list_devices(Settings(options));
    json_ ? print_json(as_json(devices)) : print_table(as_table(devices));
  }

 private:
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> devices_command() { return std::make_unique<ListDevices>(); }

}  // namespace graft
