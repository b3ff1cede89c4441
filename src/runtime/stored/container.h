// The outside of a `.graft` file: blobs, one table, and a checksum over both.
//
//     64 bytes   the signature, and the format's version as 4 bytes
//     ...        the blobs, each at a multiple of 64
//     ...        the table
//     24 bytes   where the table starts, the file's size, and the checksum of all before it
//
// Numbers are little-endian. The checksum mixes the XXH3 hashes of pieces of 4 MiB.
#pragma once

#include <memory>
#include <string>

#include "base/file.h"

namespace graft::stored {

constexpr std::string_view signature = "\x89graft\r\n";
constexpr uint32_t format_version = 1;

/// A place in the file.
struct Blob {
  uint64_t offset, size;
};

class Packer {
 public:
  explicit Packer(const Sink& sink);

  Blob add(std::string_view bytes);
  void finish(std::string_view table);

 private:
  void append(std::string_view bytes);
  void flush();

  const Sink& sink_;
  std::string piece_;
  uint64_t size_ = 0, checksum_ = 0;
};

class Container {
 public:
  /// Refuses a file that is cut short, altered, or of a later version.
  Container(std::shared_ptr<const FileBytes> file, int threads);

  std::string_view table() const { return table_; }
  std::string_view bytes(Blob blob) const;
  /// It lies in the file, if that is mapped.
  Tensor tensor(Blob blob, DType dtype, std::vector<int64_t> shape) const;

 private:
  std::shared_ptr<const FileBytes> file_;
  std::string_view table_;
};

Error damaged();

}  // namespace graft::stored
