#include "compiler.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <system_error>

namespace graft::cpu {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_with_errno(const std::string& activity) {
  throw std::system_error(errno, std::generic_category(), activity);
}

/// The loader takes a path that it has seen for the library that it found there, and descriptors
/// are reused. So each path spells a serial number, in "./" and "/".
std::string unique_path(const std::string& process, int descriptor) {
  static std::atomic<uint64_t> serial = 0;
  std::string path = "/proc/" + process + "/fd/";
  for (uint64_t bits = ++serial; bits > 0; bits /= 2) path += bits % 2 == 1 ? "./" : "/";
  return path + std::to_string(descriptor);
}

}  // namespace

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

std::string Compiler::compile(const graft_host& host, std::string_view source) const {
  std::vector<const char*> command = {path_.c_str()};
  for (const std::string& flag : flags_) command.push_back(flag.c_str());
  command.insert(command.end(), {"{source}.c", "-o", "{output}.so", "-lm", nullptr});
  void* bytes = nullptr;
  size_t count = 0;
  if (host.run_compiler(command.data(), source.data(), source.size(), &bytes, &count) != GRAFT_OK)
    return "";
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  return {static_cast<const char*>(bytes), count};
}

Library::Library(std::string_view bytes, bool keeps_file) {
  const int descriptor = memfd_create("graft-kernel", MFD_CLOEXEC);
  if (descriptor < 0) fail_with_errno("cannot create a file in memory");
  const bool written = write(descriptor, bytes.data(), bytes.size()) == std::ssize(bytes);
  const std::string path = unique_path(keeps_file ? std::to_string(getpid()) : "self", descriptor);
  if (written) handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ != nullptr)
    main_ = reinterpret_cast<graft_main_function*>(dlsym(handle_, "graft_main"));
  if (keeps_file && main_ != nullptr) {
    descriptor_ = descriptor;
  } else {
    close(descriptor);
  }
  if (handle_ == nullptr)
    throw std::runtime_error(written ? dlerror() : "cannot write a file in memory");
  if (main_ == nullptr) {
    dlclose(handle_);
    throw std::runtime_error("the compiler's output has no graft_main");
  }
}

Library::~Library() {
  dlclose(handle_);
  if (descriptor_ >= 0) close(descriptor_);
}

}  // namespace graft::cpu
