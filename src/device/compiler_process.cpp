#include "device/compiler_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "base/alarm.h"
#include "base/error.h"
#include "base/file.h"
#include "base/system.h"
#include "base/temporary_folder.h"
#include "device/deadline.h"

namespace graft {
namespace {

namespace fs = std::filesystem;

constexpr size_t longest_log = 4000;

/// It leads a process group, so that what it starts can be killed with it.
pid_t start(std::vector<std::string>& command, const fs::path& log) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw failure("cannot run '{}': {}", command[0], system_message(error));
  return child;
}

/// What went wrong; empty if nothing did.
std::string await(pid_t child) {
  // A host that ignores SIGCHLD leaves no status. The output then tells.
  int status = 0;
  bool has_ended = false;
  poll_until(Deadline::current(), [&] {
    has_ended = waitpid(child, &status, WNOHANG) != 0;
    return has_ended || Alarm::has_rung();
  });
  if (!has_ended) {
    kill(-child, SIGKILL);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    return sformat("was stopped after {} s (see the option timeout)",
                   Deadline::current().seconds());
  }
  if (WIFSIGNALED(status)) return sformat("crashed ({})", strsignal(WTERMSIG(status)));
  return status == 0 ? "" : sformat("failed with status {}", WEXITSTATUS(status));
}

std::string start_of(const fs::path& log) {
  std::string text(longest_log, '\0');
  std::ifstream file(log);
  text.resize(file.read(text.data(), longest_log).gcount());
  text.erase(text.find_last_not_of(" \n") + 1);
  return text.empty() ? "" : ":\n" + text;
}

}  // namespace

std::string run_compiler_process(std::vector<std::string> command, std::string_view source) {
  const TemporaryFolder folder;
  auto place = [&](std::string_view hole, const std::string& name) {
    fs::path file;
    for (std::string& word : command)
      if (word.starts_with(hole)) word = file = folder.path / (name + word.substr(hole.size()));
    if (file.empty()) throw failure("the compiler's command has no word {}", hole);
    return file;
  };
  const fs::path input = place("{source}", "kernel");
  const fs::path output = place("{output}", "compiled");
  if (!(std::ofstream(input, std::ios::binary) << source << std::flush))
    throw failure("cannot write '{}': {}", input.string(), system_message());

  std::string problem = await(start(command, folder.path / "log"));
  if (problem.empty() && !fs::exists(output)) problem = "wrote no output";
  if (!problem.empty())
    throw failure("'{}' {}{}", command[0], problem, start_of(folder.path / "log"));
  return std::string(FileBytes::open(output)->bytes());
}

}  // namespace graft
