#include "base/options.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <sstream>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"

namespace graft {
namespace {

constexpr int largest_count = 1024;

const OptionSpec& spec_of(const std::string& name) {
  std::vector<std::string> names;
  for (const OptionSpec& spec : option_table()) {
    if (spec.name == name) return spec;
    names.push_back(spec.name);
  }
  throw bad_input("there is no option '{}'", name).remedy(suggest(name, names));
}

bool belongs_to_plugin(const std::string& name) { return name.find('.') != std::string::npos; }

std::string environment(const std::string& variable) {
  const char* value = std::getenv(variable.c_str());
  return value == nullptr ? "" : value;
}

/// No shell expands the tilde in `--set cache_dir=~/x` or in a config file.
std::string expand_home(const std::string& path) {
  const std::string home = environment("HOME");
  return (path == "~" || path.starts_with("~/")) && !home.empty() ? home + path.substr(1) : path;
}

std::vector<std::string> items_of(const std::string& list) {
  std::vector<std::string> items;
  std::istringstream text(list);
  for (std::string item; std::getline(text, item, ',');)
    if (!trimmed(item).empty()) items.push_back(trimmed(item));
  return items;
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
    return {trimmed(item.substr(0, equals)), spec_of("provider").checked(item.substr(equals + 1))};
  } catch (const Error& error) {
    throw error.at(sformat("'{}' in provider_ops", item));
  }
}

std::string default_cache_dir() {
  const std::string xdg = environment("XDG_CACHE_HOME");
  if (xdg.starts_with('/')) return xdg + "/graft";
  return environment("HOME").empty() ? "" : environment("HOME") + "/.cache/graft";
}

}  // namespace

const std::vector<OptionSpec>& option_table() {
  using enum OptionSpec::Type;
  // clang-format off
  static const std::vector<OptionSpec> table = {
      {"device", text, "cpu", {},
       "Where to run: a name from `graft devices`, with `:N` for the Nth, or a plugin's path."},
      {"threads", count, "", {},
       "Threads for running and compiling. By default, the cores that this process may use."},
      {"precision", choice, "keep",
       {"keep", "mixed_fp16", "mixed_bf16", "fp16", "bf16", "fp32",
        "origin", "must_keep_origin_dtype", "force_fp16", "force_fp32", "cube_fp16in_fp32out",
        "allow_fp32_to_fp16", "allow_fp32_to_bf16", "allow_mix_precision", "allow_mix_precision_fp16",
        "allow_mix_precision_bf16", "mixed_float16", "mixed_bfloat16"},
       "`keep` never computes in a lower precision than the model says. The mixed modes narrow what is "
       "safe, and the next three all that they can. The rest are Ascend's, as is the name `precision_mode`."},
      {"precision_ops", list, "", {},
       "Exceptions, by op type or node, each with a list or a type: `Add=deny,/head/Gemm=fp32`."},
      {"modify_mixlist", path, "", {},
       "An Ascend file that changes the lists of a mixed mode."},
      {"customize_dtypes", path, "", {},
       "An Ascend file that gives op types and nodes their types."},
      {"overflow", choice, "auto", {"auto", "ieee", "saturate"},
       "Whether fp16 overflows to infinity, or stops at 65504. `auto` leaves the device as it is."},
      {"fusion", choice, "on", {"on", "off"},
       "Whether ops may share a kernel. `off` gives each its own, which helps to find a fault."},
      {"winograd", choice, "on", {"on", "off"},
       "Whether 3x3 convolutions may use Winograd's method, which is faster, but lets a huge value "
       "spoil its neighbours."},
      {"provider", choice, "auto", {"auto", "generated", "library", "graph"},
       "The kind of provider to try first. `auto` takes the cheapest for each op."},
      {"provider_ops", list, "", {},
       "Exceptions, by op type or node: `Conv=library,Add=generated`. Names without a kind "
       "are the only ones that `provider` applies to."},
      {"host_ops", list, "", {},
       "Op types and nodes to run on the CPU, whatever the device: `Softmax,/head/Gemm`."},
      {"fallback", choice, "warn", {"warn", "allow", "error"},
       "What to do about work that the device cannot take: say so in a line, be quiet, or refuse."},
      {"deterministic", choice, "off", {"off", "on"},
       "Whether results must not depend, to the last bit, on the sizes that came before. Each size is "
       "then compiled by itself."},
      {"memory_limit", bytes, "none", {},
       "The most device memory that the engine allocates, for weights and work: `512MiB`."},
      {"timeout", seconds, "none", {},
       "Seconds after which a run fails. A compilation moves on after as long, or 5 s if that is more. "
       "With `none`, a kernel may compile for a minute, and a subgraph or another rank take half an hour."},
      {"rendezvous", text, "", {},
       "Where the ranks of a job meet, as `HOST:PORT` or `PORT`. By default, where their launcher says."},
      {"cache_dir", path, "", {},
       "Where compiled kernels are kept. By default, `graft` under the XDG cache folder."},
      {"plugin_path", path, "", {},
       "Folders to search for plugins before the installed ones, separated by colons."},
  };
  // clang-format on
  return table;
}

std::optional<int64_t> bytes_in(const std::string& text) {
  const std::optional<double> bytes = quantity(trimmed(text), byte_units);
  return bytes ? std::optional<int64_t>(std::llround(*bytes)) : std::nullopt;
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
  if (key == "precision_mode" || key == "precision_mode_v2") key = "precision";
  given_[key] = belongs_to_plugin(key) ? value : spec_of(key).checked(value);
  return *this;
}

Settings::Settings(const Options& options) : chosen_(options.given_) {
  chosen_.insert(options.from_file_.begin(), options.from_file_.end());
  auto get = [&](const std::string& name) { return value(spec_of(name)); };

  device = expand_home(get("device"));
  has_threads = !get("threads").empty();
  threads = has_threads ? std::stoi(get("threads")) : usable_cores();
  precision = get("precision");
  precision_ops = items_of(get("precision_ops"));
  modify_mixlist = expand_home(get("modify_mixlist"));
  customize_dtypes = expand_home(get("customize_dtypes"));
  overflow = get("overflow");
  deterministic = get("deterministic") == "on";
  fusion = get("fusion") == "on";
  winograd = get("winograd") == "on";
  provider = get("provider");
  for (const std::string& item : items_of(get("provider_ops"))) {
    provider_ops.push_back(op_and_kind(item, get("provider")));
    if (provider_ops.back().first == item) provider = "auto";
  }
  host_ops = items_of(get("host_ops"));
  fallback = get("fallback");
  memory_limit = bytes_in(get("memory_limit"));
  timeout = quantity(get("timeout"), time_units);
  rendezvous = get("rendezvous");
  cache_dir = get("cache_dir").empty() ? default_cache_dir() : expand_home(get("cache_dir"));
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
