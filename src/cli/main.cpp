// The `graft` command: parses the arguments, runs one subcommand, and turns errors into statuses.
#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <new>

#include "base/error.h"
#include "cli/command.h"
#include "cli/print.h"
#include "graft/graft.h"

namespace graft {
namespace {

struct Entry {
  std::string name, summary;
  std::unique_ptr<Command> (*make)();
};

const Entry commands[] = {
    {"run", "Run a model once", run_command},
    {"bench", "Measure a model's load time, latency and memory", bench_command},
    {"explain", "Show where each node runs, and why", explain_command},
    {"diff", "Find the first node that a device gets wrong", diff_command},
    {"tune", "Find faster kernels for a model, and keep them for later runs", tune_command},
    {"compile", "Write a model with its kernels, to run without a compiler", compile_command},
    {"train", "Train or fine-tune an ONNX or Paddle model", train_command},
    {"launch", "Run a command as each rank of a job: graft launch -n N [--] COMMAND ...",
     launch_command},
    {"generate", "Generate text with a language model", generate_command},
    {"formats", "List the types and layouts that an AKG kernel can take", formats_command},
    {"conform", "Test a device against the reference", conform_command},
    {"devices", "List the devices", devices_command},
    {"options", "List the options", options_command},
    {"new-device", "Write a working device plugin to start from", new_device_command},
};

/// The flags that every command takes.
struct OptionFlags {
  std::string device, threads, config;
  std::vector<std::string> assignments;

  std::vector<Flag> flags() {
    return {{"--device", "D", "Where to run; see `graft devices`", &device},
            {"--threads", "N", "How many threads to use", &threads},
            {"--set", "OPTION=VALUE", "Set any option; see `graft options`", &assignments},
            {"--config", "FILE.json", "Read options from a JSON object", &config}};
  }

  Options options() const {
    Options options;
    if (!config.empty()) options.load(config);
    for (const std::string& assignment : assignments) {
      const size_t equals = assignment.find('=');
      if (equals == std::string::npos)
        throw bad_input("--set {} gives no value", assignment).remedy("--set OPTION=VALUE");
      options.set(assignment.substr(0, equals), assignment.substr(equals + 1));
    }
    if (!device.empty()) options.set("device", device);
    if (!threads.empty()) options.set("threads", threads);
    return options;
  }
};

void add(CLI::App& parser, const Flag& flag, bool lists_take_many) {
  if (bool* const* target = std::get_if<bool*>(&flag.target)) {
    parser.add_flag(flag.names, **target, flag.help);
    return;
  }
  CLI::Option* option = std::visit(
      [&](auto* target) { return parser.add_option(flag.names, *target, flag.help); }, flag.target);
  // An empty value is usually an unset shell variable, and must not pass for an absent flag.
  option->check([](const std::string& value) { return value.empty() ? "the value is empty" : ""; });
  option->type_name(flag.value)->required(option->get_positional());
  if (!lists_take_many) option->allow_extra_args(false);
}

void refuse_unknown_command(const std::string& word) {
  std::vector<std::string> names;
  for (const Entry& entry : commands) names.push_back(entry.name);
  if (!word.starts_with('-') && std::find(names.begin(), names.end(), word) == names.end())
    throw bad_input("there is no command '{}'", word).remedy(suggest(word, names));
}

/// Takes what follows the flags as it is, where CLI11 would read more flags and lists into it.
/// Gives the count of the arguments before.
int take_words(std::vector<std::string>& words, int argc, char** argv) {
  int end = 2;
  for (std::string word; end < argc && (word = argv[end]).starts_with('-') && word != "--";) {
    const bool has_value =
        word.starts_with("--") ? word.find('=') != std::string::npos : word.size() > 2;
    end = std::min(end + (has_value ? 1 : 2), argc);
  }
  words.assign(argv + end + (end < argc && std::string(argv[end]) == "--" ? 1 : 0), argv + argc);
  return end;
}

void dispatch(int argc, char** argv) {
  CLI::App app("Runs and trains neural networks.", "graft");
  app.set_version_flag("--version", sformat("graft {}", version()));
  app.require_subcommand(1);

  // In `-i a=a.npy b=b.npy`, the list could swallow a MODEL that is still to come.
  const bool lists_take_many = argc > 2 && argv[2][0] != '-';
  OptionFlags common;
  for (const Entry& entry : commands) {
    const std::shared_ptr<Command> command = entry.make();
    if (argc > 1 && entry.name == argv[1] && command->words() != nullptr)
      argc = take_words(*command->words(), argc, argv);
    CLI::App& parser = *app.add_subcommand(entry.name, entry.summary);
    for (const Flag& flag : command->flags()) add(parser, flag, lists_take_many);
    for (const Flag& flag : common.flags()) add(parser, flag, lists_take_many);
    parser.callback([command, &common] { command->run(common.options()); });
  }

  if (argc < 2) throw bad_input("no command was given\n\n{}", app.help());
  refuse_unknown_command(argv[1]);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream answer;
    app.exit(request, answer);
    print(answer.str());
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    throw bad_input("{}", error.what())
        .remedy(chosen.empty() ? "graft --help" : "graft " + chosen[0]->get_name() + " --help");
  }
}

int report(const char* message, int status) {
  std::fprintf(stderr, "graft: %s\n", message);
  return status;
}

}  // namespace
}  // namespace graft

int main(int argc, char** argv) {
  // A closed pipe or a file size limit then fails the write, which is reported like any other.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    graft::dispatch(argc, argv);
    return 0;
  } catch (const graft::Error& error) {
    return graft::report(error.what(), error.kind() == graft::Error::Kind::bad_input ? 2 : 1);
  } catch (const std::bad_alloc&) {
    return graft::report("out of host memory", 1);
  } catch (const std::exception& error) {
    return graft::report(error.what(), 1);
  }
}
