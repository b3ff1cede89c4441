// The option table, and options resolved against it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graft/options.h"

namespace graft {

struct OptionSpec {
  enum class Type { text, path, count, choice, list, bytes, seconds };

  std::string name;
  Type type = Type::text;
  /// The value when nobody gives one. Empty if it is worked out; `help` then says how.
  std::string fallback;
  std::vector<std::string> choices;
  std::string help;

  std::string type_name() const;
  /// `GRAFT_<NAME>`.
  std::string variable() const;
  /// The value in its standard spelling. Refuses one that the option does not take.
  std::string checked(const std::string& value) const;
};

/// The engine's own options. Plugins add theirs, as `PLUGIN.NAME`.
const std::vector<OptionSpec>& option_table();

/// Of "512MiB". Nothing, unless it is a positive size.
std::optional<int64_t> bytes_in(const std::string& text);

/// The value that each option ends up with.
class Settings {
 public:
  explicit Settings(const Options& options = {});

  std::string value(const OptionSpec& spec) const;
  /// The values that were set or read from a file, by name.
  const std::map<std::string, std::string>& chosen() const { return chosen_; }
  /// The names of the plugin options that were given.
  std::vector<std::string> plugin_options() const;

  std::string device;
  int threads = 1;
  bool has_threads = false;  ///< Whether they were given.
  std::string precision;
  std::vector<std::string> precision_ops;
  std::string modify_mixlist, customize_dtypes;
  std::string overflow;
  bool fusion = true, winograd = true, deterministic = false;
  std::string provider;
  /// Op types and nodes, each with the kind of provider that it should have.
  std::vector<std::pair<std::string, std::string>> provider_ops;
  std::vector<std::string> host_ops;
  std::string fallback;
  std::optional<int64_t> memory_limit;
  std::optional<double> timeout;
  std::string rendezvous;
  std::string cache_dir;
  std::vector<std::string> plugin_path;

 private:
  std::map<std::string, std::string> chosen_;
};

}  // namespace graft
