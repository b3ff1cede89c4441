#include "compiler.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <system_error>

namespace graft::cpu {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_with_errno(const std::string& activity) {
  throw std::system_error(errno, std::generic_category(), activity);
}

std::string find_program(const std::string& name) {
  auto runs = [](const fs::path& file) {
    std::error_code error;
    return fs::is_regular_file(file, error) && access(file.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos) return runs(name) ? fs::absolute(name).string() : "";
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/usr/bin:/bin");
  for (std::string folder; std::getline(folders, folder, ':');)
    if (folder.starts_with('/') && runs(fs::path(folder) / name)) return fs::path(folder) / name;
  return "";
}

std::string read_file(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string pattern = fs::temp_directory_path() / "graft-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) fail_with_errno("cannot create " + pattern);
    path = pattern;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path;
};

/// Runs a program with all its output in `log`. False if it failed.
bool run(std::vector<std::string> command, const fs::path& log) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  errno = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  const int error = errno;
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "cannot run " + command[0]);
  // A host that ignores SIGCHLD leaves no status. The output then tells.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0;
}

/// The loader takes a path that it has seen for the library that it found there, and descriptors
/// are reused. So each path spells a serial number, in "./" and "/".
std::string unique_path(int descriptor) {
  static std::atomic<uint64_t> serial = 0;
  std::string path = "/proc/self/fd/";
  for (uint64_t bits = ++serial; bits > 0; bits /= 2) path += bits % 2 == 1 ? "./" : "/";
  return path + std::to_string(descriptor);
}

}  // namespace

Compiler::Compiler(const std::string& program, std::vector<std::string> flags)
    : path_(program.empty() ? "" : find_program(program)), flags_(std::move(flags)) {
  if (!program.empty() && path_.empty())
    throw std::invalid_argument("cannot find the compiler '" + program + "'");
  for (const char* name : {"cc", "gcc", "clang"})
    if (path_.empty()) path_ = find_program(name);
  flags_.insert(flags_.end(), {"-O2", "-std=gnu11", "-fwrapv", "-ffp-contract=fast",
                               "-fno-math-errno", "-fno-strict-aliasing", "-fno-tree-vectorize",
                               "-w", "-pipe", "-fPIC", "-shared", "-nostartfiles"});
}

// Asking for its version would take longer than loading every kernel.
std::string Compiler::identity() const {
  struct stat status {};
  stat(path_.c_str(), &status);
  std::string text =
      path_ + " " + std::to_string(status.st_size) + " " + std::to_string(status.st_mtime);
  for (const std::string& flag : flags_) text += " " + flag;
  return text;
}

std::string Compiler::compile(std::string_view source) const {
  const TemporaryFolder folder;
  const fs::path input = folder.path / "kernel.c";
  const fs::path output = folder.path / "kernel.so";
  if (!(std::ofstream(input) << source << std::flush))
    fail_with_errno("cannot write " + input.string());
  std::vector<std::string> command = {path_};
  command.insert(command.end(), flags_.begin(), flags_.end());
  command.insert(command.end(), {input, "-o", output, "-lm"});
  if (!run(command, folder.path / "log") || !fs::exists(output))
    throw std::runtime_error(path_ + " failed:\n" + read_file(folder.path / "log"));
  return read_file(output);
}

Library::Library(std::string bytes) : bytes_(std::move(bytes)) {
  const int descriptor = memfd_create("graft-kernel", MFD_CLOEXEC);
  if (descriptor < 0) fail_with_errno("cannot create a file in memory");
  const bool written = write(descriptor, bytes_.data(), bytes_.size()) == std::ssize(bytes_);
  if (written) handle_ = dlopen(unique_path(descriptor).c_str(), RTLD_NOW | RTLD_LOCAL);
  close(descriptor);
  if (handle_ == nullptr)
    throw std::runtime_error(written ? dlerror() : "cannot write a file in memory");
  main_ = reinterpret_cast<graft_main_function*>(dlsym(handle_, "graft_main"));
  if (main_ == nullptr) {
    dlclose(handle_);
    throw std::runtime_error("the compiler's output has no graft_main");
  }
}

Library::~Library() { dlclose(handle_); }

}  // namespace graft::cpu
