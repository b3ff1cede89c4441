#include "base/ascend_options.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <sstream>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/options.h"
#include "base/text.h"

namespace graft {

/// Of one option. Several may add to one of ours.
class AscendOption::Translation {
 public:
  Translation(const OptionValues& given, OptionValues& made, const AscendOption& option)
      : given_(given), made_(made), option_(option) {}

  std::string other(const std::string& name) const {
    return given_.contains(name) ? trimmed(given_.at(name)) : "";
  }

  void set(const std::string& value) { set(option_.ours, value); }
  /// Of two lists, both count. Of two levels or times, the higher does.
  void set(const std::string& name, const std::string& value) {
    if (given_.contains(name))
      throw bad_input("it sets the option '{}', which is also given", name).remedy("keep one");
    const OptionSpec& spec = option_named(name);
    const std::string fresh = spec.checked(value);
    const auto [entry, is_new] = made_.try_emplace(name, fresh);
    std::string& old = entry->second;
    if (is_new || old == fresh) return;
    if (spec.type == OptionSpec::Type::list) {
      old += "," + fresh;
    } else if (spec.type == OptionSpec::Type::path) {
      warn(sformat("{} is '{}', so {} is not used", name, old, option_.name));
    } else if (name == "timeout" || name == "debug") {
      if (height(spec, fresh) > height(spec, old)) old = fresh;
    } else {
      throw bad_input("another option has already made '{}' {}", name, old).remedy("keep one");
    }
  }

  /// An empty meaning sets nothing.
  void pick(const std::string& value, const OptionValues& meanings) {
    if (const std::string meaning = meaning_of(value, meanings); !meaning.empty()) set(meaning);
  }

  static std::string meaning_of(const std::string& value, const OptionValues& meanings) {
    std::vector<std::string> choices;
    for (const auto& [choice, meaning] : meanings) {
      if (lower_case(choice) == lower_case(value)) return meaning;
      choices.push_back(choice);
    }
    throw bad_input("it cannot be '{}'", value).remedy(suggest(value, choices));
  }

 private:
  static double height(const OptionSpec& spec, const std::string& value) {
    if (spec.type == OptionSpec::Type::seconds) return seconds_in(value).value_or(HUGE_VAL);
    return static_cast<double>(std::ranges::find(spec.choices, value) - spec.choices.begin());
  }

  const OptionValues& given_;
  OptionValues& made_;
  const AscendOption& option_;
};

namespace {

using Text = const std::string&;
using Out = AscendOption::Translation&;

bool is_on(Text value) {
  return !AscendOption::Translation::meaning_of(
              value, {{"true", "on"}, {"1", "on"}, {"false", ""}, {"0", ""}})
              .empty();
}

std::string respelt(std::string list, const std::map<char, char>& marks) {
  for (char& c : list) c = marks.contains(c) ? marks.at(c) : c;
  return list;
}

void as_flag(Text value, Out out) { out.set(is_on(value) ? "on" : "off"); }
void as_timeout(Text value, Out out) { out.set(value == "0" ? "none" : value); }

void implementation_mode(Text value, Out out) {
  const std::string math =
      AscendOption::Translation::meaning_of(value, {{"high_precision", "precise"},
                                                    {"high_precision_for_all", "precise"},
                                                    {"high_performance", "fast"},
                                                    {"high_performance_for_all", "fast"}});
  const std::string types = out.other("optypelist_for_implmode");
  if (types.empty() || lower_case(value).ends_with("_for_all")) return out.set(math);
  for (Text type : split_list(types)) out.set("math_ops", type + "=" + math);
}

void implementation_types(Text /*value*/, Out out) {
  if (out.other("op_select_implmode").empty())
    throw bad_input("it needs op_select_implmode").remedy("op_select_implmode=high_precision");
}

/// Calls `take` with each section, key and value of an INI file.
void read_ini(Text path, const std::function<void(Text, Text, Text)>& take) {
  std::istringstream lines(read_text(path, "INI file"));
  std::string section;
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    line = trimmed(line);
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    try {
      const size_t equals = line.rfind('=');
      if (line[0] == '[' && line.back() == ']') {
        section = lower_case(trimmed(line.substr(1, line.size() - 2)));
      } else if (equals == std::string::npos) {
        throw bad_input("expected NAME=VALUE, but found '{}'", line);
      } else {
        take(section, trimmed(line.substr(0, equals)), trimmed(line.substr(equals + 1)));
      }
    } catch (const Error& error) {
      throw error.at(sformat("{}, line {}", path, number));
    }
  }
}

void precision_file(Text path, Out out) {
  read_ini(path, [&](Text section, Text name, Text mode) {
    if (!section.empty() && section != "byoptype" && section != "bynodename")
      throw bad_input("there is no section [{}]", section).remedy("[ByOpType] or [ByNodeName]");
    const std::string math =
        AscendOption::Translation::meaning_of(mode, {{"high_precision", "precise"},
                                                     {"high_performance", "fast"},
                                                     {"super_performance", "fast"},
                                                     {"keep_fp16", ""},
                                                     {"enable_float_32_execution", ""},
                                                     {"enable_hi_float_32_execution", ""},
                                                     {"support_out_of_bound_index", ""}});
    math.empty() ? warn(sformat("{}: the mode {} of '{}' has no meaning here", path, mode, name))
                 : out.set(name + "=" + math);
  });
}

void debug_file(Text path, Out out) {
  read_ini(path, [&](Text /*section*/, Text key, Text list) {
    if (key == "op_debug_list") return warn(path + ": all ops are debugged, not only those listed");
    if (key != "op_debug_config")
      throw bad_input("there is no key '{}'", key).remedy("op_debug_config or op_debug_list");
    for (Text word : split_list(list))
      out.pick(word, {{"oom", "bounds"},
                      {"dump_cce", "sources"},
                      {"dump_loc", "sources"},
                      {"dump_bin", "sources"},
                      {"ccec_O0", "symbols"},
                      {"ccec_g", "symbols"},
                      {"check_flag", "sources"}});
  });
}

void dump_data(Text value, Out out) {
  const std::string form =
      AscendOption::Translation::meaning_of(value, {{"tensor", "tensors"}, {"stats", "stats"}});
  if (!out.other("enable_dump").empty() && is_on(out.other("enable_dump"))) out.set(form);
}

void enable_dump(Text value, Out out) {
  if (!is_on(value) || out.other("dump_data").empty()) out.set(is_on(value) ? "tensors" : "off");
}

void profiling_options(Text value, Out out) {
  if (const std::optional<JsonValue> folder = JsonValue::parse(value).find("output"))
    out.set(folder->string());
}

const std::string tuned_apart = "tuning is a command of its own: `graft tune`";
const std::string symbolic = "sizes are symbolic, and `graft compile --profile` lists shapes";
const std::string by_strategy = "a `Strategy` places the ranks' work";
const std::string by_schedule = "the schedule decides what overlaps";
const std::string by_limit = "memory is taken as needed, up to `memory_limit`";
const std::string by_costs = "layouts and kernels are chosen by their costs";
const std::string by_device = "`device` names the chip, and its plugin describes it";
const std::string one_check = "`check_overflow` has one mode, which covers every kernel";
const std::string longest = "the longest of these four counts; 0 is `none`";

}  // namespace

const std::vector<AscendOption>& ascend_options() {
  // clang-format off
  static const std::vector<AscendOption> table = {
      {"precision_mode", "precision", "the same values"},
      {"precision_mode_v2", "precision", "the same values, without those of hif8"},
      {"modify_mixlist", "modify_mixlist", "the same file"},
      {"customize_dtypes", "customize_dtypes", "the same file"},
      {"op_select_implmode", "math", "`high_precision` is `precise`, and `high_performance` is `fast`", implementation_mode},
      {"optypelist_for_implmode", "math_ops", "those op types get the mode of `op_select_implmode`", implementation_types},
      {"op_precision_mode", "math_ops", "the file's modes of precision and performance; its others give a warning", precision_file},
      {"enable_hf32_execution", "", "f32 is never shortened"},
      {"deterministic", "deterministic", "the same values"},

      {"graph_run_mode", "", "a `Session` infers, and a `Trainer` trains"},
      {"fusion_switch_file", "fusion_switch_file", "the same file"},
      {"optimization_switch", "switches", "a pass that has no counterpart gives a warning",
       [](Text value, Out out) { out.set(respelt(value, {{';', ','}, {':', '='}})); }},
      {"oo_level", "optimization", "O1 is 1, and O3 is 2", [](Text value, Out out) { out.pick(value, {{"O1", "1"}, {"O3", "2"}}); }},
      {"oo_constant_folding", "", "constants are always folded"},
      {"enable_scope_fusion_passes", "", "patterns are found by what they compute, not by scopes"},
      {"export_compile_stat", "", "`graft explain` shows what was fused"},
      {"op_compiler_cache_mode", "cache", "`enable` is `on`, `disable` is `off`, and `force` is `rebuild`",
       [](Text value, Out out) { out.pick(value, {{"enable", "on"}, {"disable", "off"}, {"force", "rebuild"}}); }},
      {"op_compiler_cache_dir", "cache_dir", "the same folder"},
      {"topo_sorting_mode", "order", "0 is `breadth`, 1 and 2 are `depth`, and 3 is `model`",
       [](Text value, Out out) { out.pick(value, {{"0", "breadth"}, {"1", "depth"}, {"2", "depth"}, {"3", "model"}}); }},
      {"variable_format_optimize", "", by_costs},
      {"enable_small_channel", "", by_costs},
      {"aicore_num", "", "a plugin may offer that as an option of its own"},
      {"soc_config", "", by_device},
      {"device_type", "", by_device},
      {"aoe_mode", "", tuned_apart},
      {"work_path", "", tuned_apart},
      {"aoe_config_file", "", tuned_apart},
      {"auto_tune_mode", "", tuned_apart},

      {"input_shape", "", symbolic},
      {"dynamic_dims", "", symbolic},
      {"dynamic_node_type", "", symbolic},
      {"dynamic_input", "", symbolic},
      {"dynamic_graph_execute_mode", "", symbolic},
      {"all_tensor_not_empty", "", "empty tensors cost no check while running"},
      {"input_batch_cpy", "", by_schedule},
      {"insert_op_file", "aipp", "the same file"},

      {"enable_dump", "dump", "`true` is `tensors`", enable_dump},
      {"dump_path", "debug_dir", "the same folder"},
      {"dump_step", "dump_steps", "the same ranges",
       [](Text value, Out out) { if (value != "all") out.set(respelt(value, {{'|', ','}})); }},
      {"dump_mode", "dump_side", "`input` is `inputs`, `output` is `outputs`, and `all` is `both`",
       [](Text value, Out out) { out.pick(value, {{"input", "inputs"}, {"output", "outputs"}, {"all", "both"}}); }},
      {"dump_layer", "dump_ops", "the same nodes",
       [](Text value, Out out) { if (value != "all") out.set(respelt(value, {{' ', ','}})); }},
      {"dump_data", "dump", "with `enable_dump`: `tensor` is `tensors`, and `stats` is `stats`", dump_data},
      {"quant_dumpable", "", "a node in `dump_ops` is kept out of fusions"},
      {"enable_dump_debug", "check_overflow", "`true` is `on`", as_flag},
      {"dump_debug_mode", "", one_check},
      {"overflow_flag", "", one_check},
      {"enable_exception_dump", "debug", "1 and 2 are `sources`",
       [](Text value, Out out) { out.pick(value, {{"0", ""}, {"1", "sources"}, {"2", "sources"}}); }},
      {"op_debug_level", "debug", "2 is `symbols`, and 1, 3 and 4 are `sources`",
       [](Text value, Out out) { out.pick(value, {{"0", "off"}, {"1", "sources"}, {"2", "symbols"}, {"3", "sources"}, {"4", "sources"}}); }},
      {"op_debug_config", "debug", "`oom` is `bounds`, `ccec_O0` and `ccec_g` are `symbols`, and the rest `sources`", debug_file},
      {"debug_dir", "debug_dir", "the same folder"},
      {"enable_profiling", "profile", "`true` is `on`", as_flag},
      {"profiling_mode", "profile", "`true` is `on`", as_flag},
      {"profiling_options", "debug_dir", "its `output`; a trace always has all that the other keys choose from", profiling_options},

      {"hccl_timeout", "timeout", longest, as_timeout},
      {"op_wait_timeout", "timeout", longest, as_timeout},
      {"op_execute_timeout", "timeout", longest, as_timeout},
      {"graph_exec_timeout", "timeout", "in milliseconds; " + longest,
       [](Text value, Out out) { out.set(value == "0" ? "none" : value + "ms"); }},
      {"graph_memory_max_size", "", by_limit},
      {"variable_memory_max_size", "", by_limit},
      {"static_memory_policy", "share", "with 1 to 4, sessions share under the name `ascend`",
       [](Text value, Out out) { out.pick(value, {{"0", ""}, {"1", "ascend"}, {"2", "ascend"}, {"3", "ascend"}, {"4", "ascend"}}); }},
      {"variable_use_1g_huge_page", "", "the plugin allocates device memory"},
      {"external_weight", "share", "with `true`, sessions share under the name `ascend`",
       [](Text value, Out out) { if (is_on(value)) out.set("ascend"); }},
      {"stream_max_parallel_num", "", "kernels share one stream; see `streams`"},
      {"ac_parallel_enable", "", by_schedule},
      {"auto_multistream_parallel_mode", "", "kernels share one stream; see `streams`"},
      {"hcom_parallel", "streams", "`false` is 1", [](Text value, Out out) { if (!is_on(value)) out.set("1"); }},
      {"is_tailing_optimization", "", by_schedule},
      {"hcom_multi_mode", "", by_strategy},
      {"logical_device_cluster_deploy_mode", "", by_strategy},
      {"logical_device_id", "", "`device` takes a number: `NAME:N`"},
      {"model_deploy_mode", "", by_strategy},
      {"model_deploy_devicelist", "", by_strategy},
  };
  // clang-format on
  return table;
}

const AscendOption* find_ascend_option(const std::string& name) {
  const auto found = std::ranges::find(ascend_options(), name, &AscendOption::name);
  return found != ascend_options().end() && found->ours != name ? &*found : nullptr;
}

OptionValues without_ascend_names(const OptionValues& given) {
  OptionValues made;
  for (const auto& [name, value] : given)
    if (find_ascend_option(name) == nullptr) made[name] = value;
  if (made.size() == given.size()) return made;
  for (const AscendOption& option : ascend_options()) {
    if (!given.contains(option.name) || option.ours.empty() || option.ours == option.name) continue;
    try {
      AscendOption::Translation out(given, made, option);
      const std::string value = trimmed(given.at(option.name));
      option.translate != nullptr ? option.translate(value, out) : out.set(value);
    } catch (const Error& error) {
      throw error.at(sformat("the option '{}'", option.name));
    }
  }
  return made;
}

}  // namespace graft
