// From C source to code that can be called.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graft/plugin.h"

namespace graft::cpu {

/// `name` is a path, or is looked for on the PATH. Empty if there is no such program.
std::string find_program(const std::string& name);

/// Its members throw std::runtime_error.
class Compiler {
 public:
  /// `program` is a path, or a name to look for. If empty, the usual names are tried.
  Compiler(const std::string& program, std::vector<std::string> flags);

  /// Empty if there is no compiler.
  const std::string& path() const { return path_; }
  /// Changes when the compiler or its flags do.
  std::string identity() const;
  /// The bytes of a shared library. If there are none, the host has recorded why.
  std::string compile(const graft_host& host, std::string_view source) const;

 private:
  std::string path_;
  std::vector<std::string> flags_;
};

/// A shared library, loaded from memory.
class Library {
 public:
  /// A debugger finds the symbols only of one whose file is kept open.
  Library(std::string_view bytes, bool keeps_file);
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  graft_main_function* main() const { return main_; }

 private:
  int descriptor_ = -1;
  void* handle_ = nullptr;
  graft_main_function* main_ = nullptr;
};

}  // namespace graft::cpu
