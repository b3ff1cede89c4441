// Compiled kernels on disk. Any number of processes may share the folder.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <string_view>

namespace graft {

/// An entry is a line with the format's version and a checksum, and then the provider's bytes. It
/// appears in one step, and one that is damaged or of another version counts as missing.
class KernelCache {
 public:
  /// With an empty folder, nothing is kept.
  explicit KernelCache(std::string folder) : folder_(std::move(folder)) {}

  std::optional<std::string> find(const std::string& key) const;
  /// Warns, once, if the folder cannot be written.
  void keep(const std::string& key, std::string_view bytes);

  std::atomic<int64_t> compiled = 0, loaded = 0;

 private:
  std::string folder_;
  std::atomic<bool> warned_ = false;
};

}  // namespace graft
