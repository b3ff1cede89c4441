// What a subcommand is. Flags are data so that only main.cpp pays for compiling CLI11.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "graft/options.h"

namespace graft {

struct Flag {
  std::string names;  ///< Such as "-o,--output". A name with no dash is a required argument.
  std::string value;  ///< What the help calls its value.
  std::string help;
  std::variant<bool*, int64_t*, double*, std::string*, std::vector<std::string>*> target;
};

class Command {
 public:
  virtual ~Command() = default;

  /// Those beyond the flags that every command takes.
  virtual std::vector<Flag> flags() = 0;
  /// Where it keeps the words after its flags, if it takes any. Each of its flags then has a value.
  virtual std::vector<std::string>* words() { return nullptr; }
  virtual void run(const Options& options) = 0;
};

std::unique_ptr<Command> run_command();
std::unique_ptr<Command> bench_command();
std::unique_ptr<Command> explain_command();
std::unique_ptr<Command> diff_command();
std::unique_ptr<Command> tune_command();
std::unique_ptr<Command> compile_command();
std::unique_ptr<Command> train_command();
std::unique_ptr<Command> launch_command();
std::unique_ptr<Command> generate_command();
std::unique_ptr<Command> formats_command();
std::unique_ptr<Command> conform_command();
std::unique_ptr<Command> devices_command();
std::unique_ptr<Command> options_command();
std::unique_ptr<Command> new_device_command();

}  // namespace graft
