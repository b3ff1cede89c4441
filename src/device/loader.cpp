#include "device/loader.h"

#include <dlfcn.h>

#include <array>
#include <cctype>
#include <charconv>
#include <cstdarg>
#include <cstdio>
#include <filesystem>
#include <sstream>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/fork.h"
#include "base/system.h"
#include "base/text.h"
#include "device/compiler_process.h"
#include "device/reference.h"
#include "graft/custom.h"

namespace graft {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view file_prefix = "libgraft_";

thread_local std::string message;

std::string text_of(const char* chars) { return chars != nullptr ? chars : ""; }

graft_status fail(graft_status status, const char* format, ...) {
  std::array<char, 8192> text{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  message = text.data();
  return status;
}

graft_status run_compiler(const char* const* command, const void* source, size_t source_count,
                          void** output, size_t* output_count) {
  try {
    std::vector<std::string> words;
    for (; *command != nullptr; ++command) words.emplace_back(*command);
    const std::string bytes =
        run_compiler_process(words, {static_cast<const char*>(source), source_count});
    *output = std::malloc(std::max<size_t>(bytes.size(), 1));
    if (*output == nullptr) throw std::bad_alloc();
    *output_count = bytes.copy(static_cast<char*>(*output), bytes.size());
    return GRAFT_OK;
  } catch (const std::exception& error) {
    return fail(GRAFT_FAILED, "%s", error.what());
  }
}

/// Why the plugin that is starting on this thread had an op refused.
thread_local std::optional<Error> refused_op;

graft_status register_plugin_op(const graft_custom_op* given) {
  const graft_custom_op op = extended(*given);
  try {
    register_op({text_of(op.name), text_of(op.signature), text_of(op.decomposition),
                 text_of(op.type_rule), text_of(op.gradient), text_of(op.vector_kernel),
                 text_of(op.group_kernel), text_of(op.example)});
    return GRAFT_OK;
  } catch (const Error& error) {
    refused_op = error;
    return fail(GRAFT_REFUSED, "%s", error.what());
  }
}

constexpr graft_host host = {sizeof(graft_host), fail, run_compiler, register_plugin_op};

/// The engine is in bin/ or lib/ of an installation, which may have been moved.
fs::path installed_folder() {
  static const fs::path folder = [] {
    Dl_info engine{};
    dladdr(&host, &engine);
    const bool is_library = std::string_view(engine.dli_fname).find(".so") != std::string::npos;
    std::error_code error;
    const fs::path file = fs::canonical(is_library ? engine.dli_fname : "/proc/self/exe", error);
    // The Python module of a wheel lies in the prefix itself.
    const fs::path beside = file.parent_path() / GRAFT_PLUGIN_DIR;
    if (error) return fs::path();
    return file.stem() == "_native" && fs::is_directory(beside, error)
               ? beside
               : file.parent_path().parent_path() / GRAFT_PLUGIN_DIR;
  }();
  return folder;
}

// Resolved while the library loads: its path may be relative to a working folder that changes.
[[maybe_unused]] const fs::path resolved_early = installed_folder();

std::vector<OptionSpec> options_of(const graft_plugin& calls) {
  std::vector<OptionSpec> options;
  for (const graft_option& option : std::span(calls.options, calls.option_count)) {
    OptionSpec& spec = options.emplace_back(OptionSpec{
        .name = sformat("{}.{}", calls.name, text_of(option.name)),
        .type = option.choices != nullptr ? OptionSpec::Type::choice : OptionSpec::Type::text,
        .fallback = text_of(option.fallback),
        .help = text_of(option.help)});
    for (char& c : spec.name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    std::istringstream choices(text_of(option.choices));
    for (std::string choice; choices >> choice;) spec.choices.push_back(choice);
  }
  return options;
}

const graft_plugin* start(const std::string& path) {
  const ForkDelay delay;
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw bad_input("cannot load the plugin '{}': {}", path, dlerror());
  auto* init = reinterpret_cast<decltype(&graft_plugin_init)>(dlsym(library, "graft_plugin_init"));
  if (init == nullptr) throw bad_input("'{}' is not a plugin: it has no graft_plugin_init", path);
  const graft_plugin* table = init(&host);
  if (refused_op) throw std::exchange(refused_op, {})->at(sformat("the plugin '{}'", path));
  return table;
}

Plugin load_file(const std::string& path) {
  const graft_plugin* table = start(path);
  if (table == nullptr)
    throw bad_input("the plugin '{}' cannot start: {}", path, last_plugin_message());
  if (table->size < offsetof(graft_plugin, name))
    throw bad_input("the plugin '{}' gives {} as the size of its table", path, table->size)
        .remedy("set `size` to sizeof(graft_plugin)");
  if (table->abi_major != GRAFT_ABI_MAJOR)
    throw bad_input("the plugin '{}' is for version {} of the ABI, and this graft has version {}",
                    path, table->abi_major, GRAFT_ABI_MAJOR)
        .remedy(table->abi_major > GRAFT_ABI_MAJOR ? "upgrade graft" : "rebuild the plugin");

  const graft_plugin calls = extended(*table);
  const std::tuple<const char*, bool, bool> slots[] = {
      {"name", calls.name, true},
      {"count", calls.count, true},
      {"open", calls.open, true},
      {"close", calls.close, true},
      {"describe", calls.describe, true},
      {"allocate", calls.allocate, true},
      {"free", calls.free, true},
      {"upload", calls.upload, true},
      {"download", calls.download, true},
      {"destroy_stream", calls.destroy_stream, calls.create_stream},
      {"record", calls.record, calls.create_stream},
      {"wait", calls.wait, calls.create_stream},
      {"has_passed", calls.has_passed, calls.create_stream},
      {"release_event", calls.release_event, calls.create_stream},
      {"bind", calls.bind, calls.unbind},
      {"free_pinned", calls.free_pinned, calls.allocate_pinned},
      {"name_group", calls.name_group, calls.collective},
      {"join_group", calls.join_group, calls.collective},
      {"leave_group", calls.leave_group, calls.collective},
      {"open_shared", calls.open_shared, calls.allocate_shared},
      {"free_shared", calls.free_shared, calls.allocate_shared}};
  for (const auto& [slot, present, needed] : slots)
    if (needed && !present)
      throw bad_input("the plugin '{}' lacks `{}`", path, slot)
          .remedy("fill it in, and set `size` to the struct's; plugin.h says what is required");
  // Work falls back on these two, and the engine knows them by name.
  if (const std::string_view name = calls.name;
      name == reference_plugin().name || (name == "cpu" && calls.wrap == nullptr))
    throw bad_input("the plugin '{}' calls itself '{}', like one of the host's devices", path, name)
        .remedy("give it a name of its own");
  return {calls.name, path, calls, options_of(calls)};
}

}  // namespace

std::pair<std::string, int> split_device(const std::string& wanted) {
  const size_t colon = wanted.rfind(':');
  const char* end = wanted.data() + wanted.size();
  int index = 0;
  if (colon == std::string::npos) return {wanted, 0};
  const auto [stop, error] = std::from_chars(wanted.data() + colon + 1, end, index);
  if (error != std::errc() || stop != end || index < 0) return {wanted, 0};
  return {wanted.substr(0, colon), index};
}

bool is_plugin_path(const std::string& wanted) {
  return wanted.find('/') != std::string::npos || wanted.ends_with(".so");
}

std::map<std::string, std::string> installed_plugins(const Settings& settings) {
  std::vector<fs::path> folders(settings.plugin_path.begin(), settings.plugin_path.end());
  folders.push_back(installed_folder());
  // Python finds these by their entry points.
  for (const std::string& folder : split_list(environment("GRAFT_PACKAGED_PLUGINS"), ':'))
    folders.emplace_back(folder);
  std::map<std::string, std::string> paths;
  for (const fs::path& folder : folders) {
    std::error_code error;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error))
      if (const std::string stem = entry.path().stem();
          stem.starts_with(file_prefix) && entry.path().extension() == ".so")
        paths.emplace(stem.substr(file_prefix.size()), fs::absolute(entry.path()));
  }
  return paths;
}

Plugin load_plugin(const std::string& wanted, const Settings& settings) {
  if (wanted == reference_plugin().name) return {wanted, "", reference_plugin(), {}};
  if (is_plugin_path(wanted)) return load_file(fs::absolute(wanted));
  std::vector<std::string> names = {reference_plugin().name};
  for (const auto& [name, path] : installed_plugins(settings)) {
    if (name == wanted) return load_file(path);
    names.push_back(name);
  }
  throw bad_input("there is no device '{}'", wanted).remedy(suggest(wanted, names));
}

void load_custom_ops(const Settings& settings) {
  for (const std::string& file : split_list(settings.value(option_named("custom_ops")), ':'))
    start(fs::absolute(file));
  load_plugin(split_device(settings.device).first, settings);
}

std::string last_plugin_message() {
  return message.empty() ? "it gave no reason" : std::exchange(message, "");
}

}  // namespace graft
