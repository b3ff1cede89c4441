#include "compile/tuning.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/hash.h"
#include "base/private_files.h"

namespace graft {
namespace {

constexpr int format = 1;

std::string folder_of(const Settings& settings) { return settings.cache_dir + "/tuned"; }

}  // namespace

std::string tuning_key(const Graph& imported, const Device& device, const Settings& settings) {
  uint64_t hash = 0;
  for (const Node& node : imported.nodes()) {
    if (!node.is(Op::Kind::leaf)) hash = hash_mix(hash, node.signature());
    for (const Value operand : node.operands) hash = hash_mix(hash, operand.id());
  }
  std::string text = sformat(
      "{} {} {} {} {} {}", GRAFT_VERSION, hash, imported.symbols().hints(), device.identity(),
      device.description().text != nullptr ? device.description().text : "", settings.threads);
  for (const OptionSpec& spec : option_table())
    if (spec.shapes_program) text += " " + settings.value(spec);
  return digest(text);
}

bool has_any_tuning(const Settings& settings) {
  std::error_code error;
  return settings.reads_cache && std::filesystem::is_directory(folder_of(settings), error);
}

Tuning load_tuning(const std::string& key, const Settings& settings) try {
  const std::optional<std::string> text = read_private_file(folder_of(settings) + "/" + key);
  if (!text) return {};
  const auto file = nlohmann::json::parse(*text);
  if (file.at("format") != format) return {};
  return {file.at("variants"), file.at("providers")};
} catch (const std::exception&) {
  return {};
}

void store_tuning(const std::string& key, const Tuning& tuning, const Settings& settings) {
  const nlohmann::json file = {
      {"format", format}, {"variants", tuning.variants}, {"providers", tuning.providers}};
  write_private_file(folder_of(settings) + "/" + key,
                     file.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace graft
