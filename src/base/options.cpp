#include "base/options.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <sstream>

#include "base/ascend_options.h"
#include "base/error.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/system.h"
#include "base/text.h"

namespace graft {
namespace {

constexpr int largest_count = 1024;

bool belongs_to_plugin(const std::string& name) { return name.find('.') != std::string::npos; }

/// No shell expands the tilde in `--set cache_dir=~/x` or in a config file.
std::string expand_home(const std::string& path) {
  const std::string home = environment("HOME");
  return (path == "~" || path.starts_with("~/")) && !home.empty() ? home + path.substr(1) : path;
}

using Units = std::map<std::string, double>;
const Units byte_units = {{"", 1},       {"b", 1},        {"k", 0x1p10},   {"kib", 0x1p10},
                          {"kb", 1e3},   {"m", 0x1p20},   {"mib", 0x1p20}, {"mb", 1e6},
                          {"g", 0x1p30}, {"gib", 0x1p30}, {"gb", 1e9}};
const Units time_units = {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"min", 60}, {"h", 3600}};

/// "1.5 GiB". Nothing, unless it is positive and of a sane size.
std::optional<double> quantity(const std::string& text, const Units& units) {
  double number = 0;
  const char* rest = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  const auto unit = units.find(lower_case(trimmed(rest)));
  if (unit == units.end() || !(number > 0 && number * unit->second < 0x1p60)) return std::nullopt;
  return number * unit->second;
}

/// "Conv=library". Without a kind, an op has the one that `provider` names.
std::pair<std::string, std::string> op_and_kind(const std::string& item, const std::string& usual) {
  const size_t equals = item.rfind('=');
  if (equals == std::string::npos && usual == "auto")
    throw bad_input("provider_ops gives no kind of provider for '{}'", item)
        .remedy(sformat("{}=library, or another kind", item));
  if (equals == std::string::npos) return {item, usual};
  try {
    return {trimmed(item.substr(0, equals)),
            option_named("provider").checked(item.substr(equals + 1))};
  } catch (const Error& error) {
    throw error.at(sformat("'{}' in provider_ops", item));
  }
}

/// "Exp=precise". The choices are those of the option `like`.
Assignments assignments_in(const std::string& list, const std::string& option,
                           const std::string& like) {
  Assignments all;
  for (const std::string& item : split_list(list)) {
    const size_t equals = item.rfind('=');
    const std::string name = trimmed(item.substr(0, equals));
    OptionSpec spec = option_named(like);
    spec.name = option;
    if (equals == std::string::npos)
      throw bad_input("{} gives no value for '{}'", option, item)
          .remedy(sformat("{}={}", item, spec.choices.back()));
    all.emplace_back(name, spec.checked(item.substr(equals + 1)));
  }
  return all;
}

/// "3", or "3-5".
std::pair<int64_t, int64_t> range_in(const std::string& item) {
  std::pair<int64_t, int64_t> range = {-1, -1};
  const char* const end = item.data() + item.size();
  const char* rest = std::from_chars(item.data(), end, range.first).ptr;
  range.second = rest != end ? -1 : range.first;
  if (rest != end && *rest == '-') rest = std::from_chars(rest + 1, end, range.second).ptr;
  if (rest != end || range.first < 0 || range.second < range.first)
    throw bad_input("'{}' in dump_steps is no step or range", item).remedy("0,3-5,10");
  return range;
}

Debugging debugging_from(const std::function<std::string(const std::string&)>& get) {
  const std::vector<std::string>& levels = option_named("debug").choices;
  Debugging all{.folder = expand_home(get("debug_dir")),
                .level = static_cast<Debugging::Level>(std::ranges::find(levels, get("debug")) -
                                                       levels.begin()),
                .dump = get("dump"),
                .dump_side = get("dump_side"),
                .dump_ops = split_list(get("dump_ops")),
                .checks_overflow = get("check_overflow") == "on",
                .checks_replicas = get("check_replicas") == "on",
                .profile = get("profile") == "on",
                .diff = expand_home(get("diff"))};
  for (const std::string& item : split_list(get("dump_steps")))
    all.dump_steps.push_back(range_in(item));
  if (all.diff == "off") all.diff.clear();
  if (all.folder.empty()) all.folder = option_named("debug_dir").fallback;
  return all;
}

std::string default_cache_dir() {
  const std::string xdg = environment("XDG_CACHE_HOME");
  if (xdg.starts_with('/')) return xdg + "/graft";
  return environment("HOME").empty() ? "" : environment("HOME") + "/.cache/graft";
}

}  // namespace

std::optional<int64_t> bytes_in(const std::string& text) {
  const std::optional<double> bytes = quantity(trimmed(text), byte_units);
  return bytes ? std::optional<int64_t>(std::llround(*bytes)) : std::nullopt;
}

std::optional<double> seconds_in(const std::string& text) {
  return quantity(trimmed(text), time_units);
}

const OptionSpec& option_named(const std::string& name) {
  const auto found = std::ranges::find(option_table(), name, &OptionSpec::name);
  if (found != option_table().end()) return *found;
  std::vector<std::string> names;
  for (const OptionSpec& spec : option_table()) names.push_back(spec.name);
  std::vector<std::string> all = names;
  for (const AscendOption& option : ascend_options()) all.push_back(option.name);
  throw bad_input("there is no option '{}'", name)
      .remedy(suggest(name, nearest(name, all).empty() ? names : all));
}

std::string OptionSpec::type_name() const {
  static const std::vector<std::string> names = {"text", "path",  "count",  "choice",
                                                 "list", "bytes", "seconds"};
  return names[static_cast<size_t>(type)];
}

std::string OptionSpec::variable() const {
  std::string variable = "GRAFT_";
  for (const unsigned char c : name)
    variable += std::isalnum(c) != 0 ? static_cast<char>(std::toupper(c)) : '_';
  return variable;
}

std::string OptionSpec::checked(const std::string& value) const {
  if (type == Type::path) return value;
  std::string word = trimmed(value);
  if (type == Type::choice) {
    if (const std::string lower = lower_case(word); std::ranges::count(choices, "on") > 0)
      word = lower == "true" || lower == "1"    ? "on"
             : lower == "false" || lower == "0" ? "off"
                                                : word;
    for (const std::string& choice : choices)
      if (lower_case(choice) == lower_case(word)) return choice;
    throw bad_input("the option '{}' cannot be '{}'", name, value).remedy(suggest(word, choices));
  }
  if (type == Type::count) {
    int number = 0;
    const char* end = word.data() + word.size();
    if (std::from_chars(word.data(), end, number).ptr != end || number < 1 ||
        number > largest_count)
      throw bad_input("the option '{}' cannot be '{}'", name, value)
          .remedy(sformat("a whole number from 1 to {}", largest_count));
  }
  if (type == Type::bytes || type == Type::seconds) {
    if (lower_case(word) == "none") return "none";
    if (!quantity(word, type == Type::bytes ? byte_units : time_units))
      throw bad_input("the option '{}' cannot be '{}'", name, value)
          .remedy(type == Type::bytes ? "a positive size, such as 512MiB or 2GB, or none"
                                      : "a positive number of seconds, or none");
  }
  return word;
}

Options::Options(std::initializer_list<std::pair<std::string, std::string>> values) {
  for (const auto& [name, value] : values) set(name, value);
}

Options& Options::set(const std::string& name, const std::string& value) {
  std::string key = lower_case(trimmed(name));
  const AscendOption* ascend = find_ascend_option(key);
  if (ascend != nullptr && ascend->ours.empty())
    warn(sformat("Ascend's option '{}' has no meaning here: {}", key, ascend->note));
  if (ascend != nullptr && ascend->ours == "precision") key = ascend->ours, ascend = nullptr;
  given_[key] =
      ascend != nullptr || belongs_to_plugin(key) ? value : option_named(key).checked(value);
  return *this;
}

Settings::Settings(const Options& options) : chosen_(without_ascend_names(options.given_)) {
  chosen_.merge(without_ascend_names(options.from_file_));
  auto get = [&](const std::string& name) { return value(option_named(name)); };

  device = expand_home(get("device"));
  has_device = chosen_.contains("device") || !environment("GRAFT_DEVICE").empty();
  has_threads = !get("threads").empty();
  threads = has_threads ? std::stoi(get("threads")) : usable_cores();
  precision = get("precision");
  precision_ops = split_list(get("precision_ops"));
  modify_mixlist = expand_home(get("modify_mixlist"));
  customize_dtypes = expand_home(get("customize_dtypes"));
  overflow = get("overflow");
  deterministic = get("deterministic") == "on";
  fusion = get("fusion") == "on";
  optimization = std::stoi(get("optimization"));
  switches = assignments_in(get("switches"), "switches", "fusion");
  fusion_switch_file = expand_home(get("fusion_switch_file"));
  order = get("order");
  math = get("math");
  math_ops = assignments_in(get("math_ops"), "math_ops", "math");
  streams = std::stoi(get("streams"));
  preprocess = split_list(get("preprocess"));
  aipp = expand_home(get("aipp"));
  provider = get("provider");
  for (const std::string& item : split_list(get("provider_ops"))) {
    provider_ops.push_back(op_and_kind(item, get("provider")));
    if (provider_ops.back().first == item) provider = "auto";
  }
  host_ops = split_list(get("host_ops"));
  fallback = get("fallback");
  memory_limit = bytes_in(get("memory_limit"));
  timeout = seconds_in(get("timeout"));
  rendezvous = get("rendezvous");
  cache_dir = get("cache_dir").empty() ? default_cache_dir() : expand_home(get("cache_dir"));
  share = get("share");
  const std::string cache = cache_dir.empty() ? "off" : get("cache");
  reads_cache = cache == "on" || cache == "read";
  writes_cache = cache == "on" || cache == "rebuild";
  cache_size = bytes_in(get("cache_size"));
  debugging = debugging_from(get);
  std::istringstream folders(get("plugin_path"));
  // An empty entry does not mean the working folder, as it would in PATH.
  for (std::string folder; std::getline(folders, folder, ':');)
    if (!folder.empty()) plugin_path.push_back(expand_home(folder));
}

std::string Settings::value(const OptionSpec& spec) const {
  if (const auto found = chosen_.find(spec.name); found != chosen_.end())
    return spec.checked(found->second);
  const std::string inherited = environment(spec.variable());
  try {
    return inherited.empty() ? spec.fallback : spec.checked(inherited);
  } catch (const Error& error) {
    throw error.at("the environment variable " + spec.variable());
  }
}

std::vector<std::string> Settings::plugin_options() const {
  std::vector<std::string> names;
  for (const auto& [name, value] : chosen_)
    if (belongs_to_plugin(name)) names.push_back(name);
  return names;
}

}  // namespace graft
