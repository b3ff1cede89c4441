#include "device/kernel_cache.h"

#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"

namespace graft {
namespace {

namespace fs = std::filesystem;

std::string header(const std::string& key, std::string_view bytes) {
  return sformat("graft kernel 1 {} {}\n", key, digest(bytes));
}

}  // namespace

std::optional<std::string> KernelCache::find(const std::string& key) const {
  const fs::path path = fs::path(folder_) / "kernels" / key;
  std::error_code error;
  if (folder_.empty() || !fs::is_regular_file(path, error)) return std::nullopt;
  try {
    const auto file = FileBytes::open(path);
    const std::string_view bytes = file->bytes().substr(file->bytes().find('\n') + 1);
    if (file->bytes().starts_with(header(key, bytes))) return std::string(bytes);
  } catch (const Error&) {
    // Unreadable, or removed meanwhile: it is built again.
  }
  return std::nullopt;
}

void KernelCache::keep(const std::string& key, std::string_view bytes) {
  if (folder_.empty()) return;
  const fs::path folder = fs::path(folder_) / "kernels";
  std::error_code ignored;  // Writing reports it.
  fs::create_directories(folder, ignored);
  try {
    write_file(folder / key, header(key, bytes).append(bytes));
  } catch (const Error&) {
    if (!warned_.exchange(true))
      warn(
          sformat("cannot write to '{}', so kernels will be compiled again next time; "
                  "set the option cache_dir to a writable folder",
                  folder_));
  }
}

}  // namespace graft
