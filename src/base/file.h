// Reading files whole, and replacing them atomically.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "graft/tensor.h"

namespace graft {

/// A file's bytes. A large file is mapped; a small one is read, so that later edits cannot harm.
class FileBytes {
 public:
  /// Refuses a missing or unreadable file, and a folder, as bad input.
  static std::shared_ptr<const FileBytes> open(const std::string& path);
  static std::shared_ptr<const FileBytes> copy_of(std::string_view bytes);
  FileBytes(const FileBytes&) = delete;
  FileBytes& operator=(const FileBytes&) = delete;
  ~FileBytes();

  std::string_view bytes() const { return bytes_; }
  /// Throws if a mapped file was written to since it was opened.
  void check_unchanged() const;

 private:
  FileBytes() = default;

  std::string path_, owned_, stamp_;
  std::string_view bytes_;
  int mapped_descriptor_ = -1;
};

/// Whether it lies in a file that is mapped, and so cannot be written to.
bool is_mapped(const void* data);
/// If these bytes are mapped from a file, gives their pages back. They stay readable.
void drop_pages(const void* data, size_t bytes);

/// With those above it, unless it is there.
void make_folder(const std::string& path);

/// Has `write` fill a temporary file, which then takes the place of `path` in one step.
void replace_file(const std::string& path, const std::function<void(const std::string&)>& write);
void write_file(const std::string& path, std::string_view bytes);

using Sink = std::function<void(std::string_view)>;
/// The same in pieces, for work that must not be lost: it is on the disk when this returns.
void write_durably(const std::string& path, const std::function<void(const Sink&)>& write);

}  // namespace graft
