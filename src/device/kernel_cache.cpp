#include "device/kernel_cache.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/private_files.h"

namespace graft {
namespace {

namespace fs = std::filesystem;

std::string header(const std::string& key, std::string_view bytes) {
  return sformat("graft kernel 1 {} {}\n", key, digest(bytes));
}

/// If there are over `limit` bytes, removes the oldest down to half of it. Gives what is left.
int64_t trim(const fs::path& folder, int64_t limit) {
  std::vector<std::tuple<fs::file_time_type, int64_t, fs::path>> entries;
  int64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    std::error_code gone;
    const auto bytes = static_cast<int64_t>(entry->file_size(gone));
    const std::string name = entry->path().filename();
    if (gone || name.size() != digest("").size() ||
        name.find_first_not_of("0123456789abcdef") != std::string::npos)
      continue;
    entries.emplace_back(entry->last_write_time(gone), bytes, entry->path());
    total += bytes;
  }
  if (total <= limit) return total;
  std::ranges::sort(entries);
  for (const auto& [time, bytes, path] : entries)
    if (total > limit / 2) total -= bytes, fs::remove(path, error);
  return total;
}

bool is_shared(const std::string& folder) {
  return others_can_write(folder) || others_can_write(folder + "/kernels");
}

}  // namespace

KernelCache::KernelCache(std::string folder)
    : folder_(std::move(folder)), reads_(!folder_.empty()), writes_(reads_) {}

KernelCache::KernelCache(const Settings& settings)
    : folder_(settings.cache_dir),
      reads_(settings.reads_cache),
      writes_(settings.writes_cache),
      limit_(settings.cache_size) {}

std::optional<std::string> KernelCache::find(const std::string& key) const {
  const fs::path path = fs::path(folder_) / "kernels" / key;
  if (!reads_ || is_shared(folder_)) return std::nullopt;
  const std::optional<std::string> file = read_private_file(path);
  if (!file) return std::nullopt;
  std::string bytes = file->substr(file->find('\n') + 1);
  if (!file->starts_with(header(key, bytes))) return std::nullopt;
  std::error_code ignored;
  if (writes_) fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return bytes;
}

void KernelCache::count(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (limit_ && (!size_ || (*size_ += bytes) > *limit_))
    size_ = trim(fs::path(folder_) / "kernels", *limit_);
}

void KernelCache::keep(const std::string& key, std::string_view bytes) {
  if (!writes_ && !reads_) return;
  if (is_shared(folder_)) {
    if (!warned_.exchange(true))
      warn(
          sformat("others can write to '{}', so no kernel is taken from it or kept in it; try: "
                  "chmod -R go-w, or a cache_dir of your own",
                  folder_));
    return;
  }
  if (!writes_) return;
  try {
    write_private_file(fs::path(folder_) / "kernels" / key, header(key, bytes).append(bytes));
    count(std::ssize(header(key, "")) + std::ssize(bytes));
  } catch (const Error&) {
    if (!warned_.exchange(true))
      warn(
          sformat("cannot write to '{}', so kernels will be compiled again next time; "
                  "set the option cache_dir to a writable folder",
                  folder_));
  }
}

}  // namespace graft
