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
  /// Whether it is spent on compiling, and so cannot change a model that has been compiled.
  bool shapes_program = false;

  std::string type_name() const;
  /// `GRAFT_<NAME>`.
  std::string variable() const;
  /// The value in its standard spelling. Refuses one that the option does not take.
  std::string checked(const std::string& value) const;
};

/// The engine's own options. Plugins add theirs, as `PLUGIN.NAME`.
const std::vector<OptionSpec>& option_table();

/// Refuses an unknown name, and suggests the nearest.
const OptionSpec& option_named(const std::string& name);

// Of "512MiB", and of "2min". Nothing, unless it is a positive amount.
std::optional<int64_t> bytes_in(const std::string& text);
std::optional<double> seconds_in(const std::string& text);

/// Names, each with a choice.
using Assignments = std::vector<std::pair<std::string, std::string>>;

/// The options that watch a run, and leave its results as they are.
struct Debugging {
  /// Each includes those before it.
  enum class Level { off, sources, symbols, bounds };

  /// Whether each kernel has to be looked at.
  bool watches_kernels() const {
    return level != Level::off || dump != "off" || checks_overflow || !diff.empty();
  }
  bool wants_symbols() const { return level >= Level::symbols; }

  std::string folder;
  Level level = Level::off;
  std::string dump = "off", dump_side;
  std::vector<std::pair<int64_t, int64_t>> dump_steps;  ///< Each range has both its ends.
  std::vector<std::string> dump_ops;
  bool checks_overflow = false, checks_replicas = false, profile = false;
  std::string diff;
};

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
  bool has_device = false;  ///< Whether it was given.
  int threads = 1;
  bool has_threads = false;  ///< Whether they were given.
  std::string precision;
  std::vector<std::string> precision_ops;
  std::string modify_mixlist, customize_dtypes;
  std::string overflow;
  bool fusion = true, deterministic = false;
  int optimization = 2;
  Assignments switches;
  std::string fusion_switch_file;
  std::string order, math;
  Assignments math_ops;
  int streams = 4;
  std::vector<std::string> preprocess;
  std::string aipp;
  std::string provider;
  /// Op types and nodes, each with the kind of provider that it should have.
  Assignments provider_ops;
  std::vector<std::string> host_ops;
  std::string fallback;
  std::optional<int64_t> memory_limit;
  std::optional<double> timeout;
  std::string rendezvous;
  std::string share;
  std::string cache_dir;
  bool reads_cache = false, writes_cache = false;  ///< Neither, if there is no such folder.
  std::optional<int64_t> cache_size;
  std::vector<std::string> plugin_path;
  Debugging debugging;
  /// Of `graft compile`: the device is only described, as this kind of chip.
  std::optional<std::string> target;

 private:
  std::map<std::string, std::string> chosen_;
};

}  // namespace graft
