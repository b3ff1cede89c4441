// `graft new-device`: writes a working plugin, from the files in scaffold/.
#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/shell.h"
#include "cli/command.h"
#include "cli/print.h"
#include "device/loader.h"

namespace graft {
namespace {

namespace fs = std::filesystem;

/// What the device is called in the scaffold's own files.
constexpr std::string_view placeholder = "mychip";
constexpr size_t longest_name = 40;

struct File {
  std::string_view name;
  std::string_view kinds;  ///< Those that have it; empty for all.
  std::string_view text;
};

// clang-format off
constexpr File files[] = {
    {"README.md", "",
#include "README.md.inc"
    }, {"CMakeLists.txt", "",
#include "CMakeLists.txt.inc"
    }, {"pyproject.toml", "",
#include "pyproject.toml.inc"
    }, {"plugin.h", "",
#include "plugin.h.inc"
    }, {"device.h", "",
#include "device.h.inc"
    }, {"device.c", "",
#include "device.c.inc"
    }, {"generated.c", "generated",
#include "generated.c.inc"
    }, {"library.c", "library",
#include "library.c.inc"
    }, {"graph.c", "graph",
#include "graph.c.inc"
    }, {"kernels.h", "library graph",
#include "kernels.h.inc"
    }, {"kernels.c", "library graph",
#include "kernels.c.inc"
    }};
// clang-format on

bool is_alphanumeric(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

/// The folder's name, as a word that is safe in C, CMake and a shell, and is no other device's.
std::string device_name(const fs::path& folder, const Settings& settings) {
  fs::path full = fs::absolute(folder).lexically_normal();
  if (!full.has_filename()) full = full.parent_path();
  std::string name;
  for (const char c : full.filename().string().substr(0, longest_name))
    if (is_alphanumeric(c) || (!name.empty() && name.back() != '_'))
      name += is_alphanumeric(c) ? c : '_';
  if (name.ends_with('_')) name.pop_back();
  if (name.empty()) name = placeholder;
  const auto installed = installed_plugins(settings);
  while (name == "ref" || name == "cpu" || installed.contains(name)) name.insert(0, "my_");
  return name;
}

std::string replaced(std::string_view text, std::string_view old, std::string_view with) {
  std::string result;
  for (size_t at = 0; (at = text.find(old)) != text.npos; text.remove_prefix(at + old.size()))
    result.append(text.substr(0, at)).append(with);
  return result.append(text);
}

/// As one word of a shell, which no program takes for a flag.
std::string argument(const fs::path& path) {
  return shell_word(path.string().starts_with('-') ? "." / path : path);
}

void make_empty_folder(const fs::path& folder) {
  std::error_code error;
  if (fs::exists(folder, error) && !fs::is_directory(folder, error))
    throw bad_input("'{}' exists, and is not a folder", folder.string())
        .remedy("name a new folder");
  fs::create_directories(folder, error);
  if (!error && !fs::is_empty(folder, error) && !error)
    throw bad_input("the folder '{}' is not empty, so nothing was written", folder.string())
        .remedy("name a new or empty folder");
  if (error)
    throw bad_input("cannot use the folder '{}': {}", folder.string(), error.message())
        .remedy("name a folder that you may write to");
}

/// All or nothing, so that the command can be repeated after a failure.
void write_scaffold(const fs::path& folder, const std::string& kind, const std::string& name) {
  std::vector<fs::path> written;
  try {
    for (const File& file : files) {
      if (!file.kinds.empty() && file.kinds.find(kind) == std::string_view::npos) continue;
      write_file(folder / file.name, replaced(file.text, placeholder, name));
      written.push_back(folder / file.name);
    }
  } catch (const Error&) {
    std::error_code ignored;
    for (const fs::path& path : written) fs::remove(path, ignored);
    throw;
  }
}

class NewDevice final : public Command {
 public:
  std::vector<Flag> flags() override {
    return {
        {"DIR", "", "A new or empty folder, which the device is named after", &folder_},
        {"--kind", "KIND", "How it computes: generated (the default), library or graph", &kind_}};
  }

  void run(const Options& options) override {
    const std::vector<std::string> kinds = {"generated", "library", "graph"};
    if (std::ranges::count(kinds, kind_) == 0)
      throw bad_input("there is no kind of provider '{}'", kind_).remedy(suggest(kind_, kinds));
    const fs::path folder = folder_;
    const std::string name = device_name(folder, Settings(options));
    make_empty_folder(folder);
    write_scaffold(folder, kind_, name);
    if (fs::absolute(folder).string().find_first_of(R"(";)") != std::string::npos)
      warn(R"(CMake cannot build in a path that has " or ; in it, so move the folder first)");

    print(sformat(R"(Wrote the device '{0}', with a {1} provider. Build it, test it and run a model:

  cmake -S {2} -B {3} && cmake --build {3}
  graft conform --device {4}
  graft run MODEL.onnx --device {4}

Then put your own calls where its sources say VENDOR.
)",
                  name, kind_, argument(folder), argument(folder / "build"),
                  argument(folder / "build" / sformat("libgraft_{}.so", name))));
  }

 private:
  std::string folder_;
  std::string kind_ = "generated";
};

}  // namespace

std::unique_ptr<Command> new_device_command() { return std::make_unique<NewDevice>(); }

}  // namespace graft
