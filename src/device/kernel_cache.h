// Compiled kernels on disk. Any number of processes may share the folder.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <string_view>

#include "base/fork.h"
#include "base/options.h"

namespace graft {

/// An entry is a line with the format's version and a checksum, and then the provider's bytes. It
/// appears in one step, and one that is damaged or of another version counts as missing.
class KernelCache {
 public:
  /// With an empty folder, nothing is kept.
  explicit KernelCache(std::string folder);
  explicit KernelCache(const Settings& settings);

  std::optional<std::string> find(const std::string& key) const;
  /// Warns, once, if the folder cannot be written.
  void keep(const std::string& key, std::string_view bytes);

  std::atomic<int64_t> compiled = 0, loaded = 0;

 private:
  void count(int64_t bytes);

  std::string folder_;
  bool reads_, writes_;
  std::optional<int64_t> limit_;
  std::atomic<bool> warned_ = false;
  ForkSafeMutex mutex_;
  std::optional<int64_t> size_;  ///< When it was last measured, and what this one has added.
};

}  // namespace graft
