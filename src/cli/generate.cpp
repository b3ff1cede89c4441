// `graft generate`: parses the flags, and hands over to Python, where the tokenizers and the chat
// templates are.
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/options.h"
#include "base/system.h"
#include "cli/command.h"

namespace graft {
namespace {

namespace fs = std::filesystem;

/// With -c, Python would look for modules in the working folder first.
constexpr const char* script = R"(import sys
sys.path[:] = filter(None, sys.path)
try:
    from graft._text.command import main
except ImportError as problem:
    sys.exit(f"graft: generate needs graft's Python package, which {sys.executable} lacks: {problem}\n"
             "  try: install it with pip, or name another Python in GRAFT_PYTHON")
sys.exit(main(sys.argv[1:])))";

/// A wheel's script sets the variable. A checkout's build knows the Python that it was made for.
std::string find_python() {
  if (std::string named = environment("GRAFT_PYTHON"); !named.empty()) return named;
  std::error_code ignored;
  return fs::exists(GRAFT_BUILD_PYTHON, ignored) ? GRAFT_BUILD_PYTHON : "python3";
}

class Generate final : public Command {
 public:
  std::vector<Flag> flags() override {
    const auto flag = [&](const char* names, const char* value, const char* help) {
      return Flag{names, value, help, &given_[names]};
    };
    return {
        flag("MODEL", "FOLDER", "A Hugging Face folder, or a name on the hub"),
        flag("PROMPT", "TEXT", "What to answer or to continue; - reads standard input"),
        flag("--system", "TEXT", "A system message for the chat template"),
        {"--raw", "", "Continue the prompt as it is, without the chat template", &is_raw_},
        flag("--max-new-tokens", "N", "Stop after so many; 512 by default"),
        flag("--temperature", "T", "Sample at this temperature, instead of taking the likeliest"),
        flag("--top-k", "K", "Sample from the K likeliest tokens"),
        flag("--top-p", "P", "Sample from the likeliest tokens that add up to P"),
        flag("--seed", "N", "Of the sampling; 0 by default"),
        flag("--weights", "TYPE", "Round the weights to int8 or int4"),
        flag("--cache-dtype", "TYPE", "f32 or f16"),
        flag("--cache-tokens", "N", "The size of the cache")};
  }

  void run(const Options& options) override {
    // Names and values alternate. Unlike JSON, arguments carry any bytes.
    std::vector<std::string> words = {find_python(), "-c", script};
    if (is_raw_) given_["--raw"] = "true";
    for (const auto& [name, value] : given_)
      if (!value.empty()) words.insert(words.end(), {name, value});
    const Settings settings(options);
    for (const auto& [name, value] : settings.chosen()) words.insert(words.end(), {name, value});
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    execvp(arguments[0], arguments.data());
    throw failure("generate needs Python, but cannot run '{}': {}", words[0], system_message())
        .remedy("name one that has graft's package in GRAFT_PYTHON");
  }

 private:
  std::map<std::string, std::string> given_;
  bool is_raw_ = false;
};

}  // namespace

std::unique_ptr<Command> generate_command() { return std::make_unique<Generate>(); }

}  // namespace graft
