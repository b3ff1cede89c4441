#include "base/private_files.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>

#include "base/file.h"

namespace graft {
namespace {

namespace fs = std::filesystem;

/// Many systems give each user a group of the same name, and let that write to all of their files.
bool is_own_group(gid_t id) {
  std::array<char, 4096> group_text{}, user_text{};
  group entry{}, *has_group = nullptr;
  passwd user{}, *has_user = nullptr;
  getgrgid_r(id, &entry, group_text.data(), group_text.size(), &has_group);
  getpwuid_r(geteuid(), &user, user_text.data(), user_text.size(), &has_user);
  return has_group != nullptr && has_user != nullptr && user.pw_gid == id &&
         std::strcmp(entry.gr_name, user.pw_name) == 0 && entry.gr_mem[0] == nullptr;
}

bool others_can_write(const struct stat& status) {
  return (status.st_uid != geteuid() && status.st_uid != 0) || (status.st_mode & S_IWOTH) != 0 ||
         ((status.st_mode & S_IWGRP) != 0 && !is_own_group(status.st_gid));
}

void make_private_folder(const fs::path& folder) {
  std::error_code error;
  if (folder.empty() || fs::exists(folder, error) || folder == folder.parent_path()) return;
  make_private_folder(folder.parent_path());
  mkdir(folder.c_str(), S_IRWXU);  // Writing reports a failure.
}

}  // namespace

bool others_can_write(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && others_can_write(status);
}

/// The file that is judged is the one that is read, whatever happens to its path meanwhile.
std::optional<std::string> read_private_file(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return std::nullopt;
  const auto closer = [](const int* open) { close(*open); };
  const std::unique_ptr<const int, decltype(closer)> closed(&descriptor);
  struct stat status {};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || others_can_write(status))
    return std::nullopt;
  std::string bytes(static_cast<size_t>(status.st_size), '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = read(descriptor, bytes.data() + done, bytes.size() - done);
    if (count == 0 || (count < 0 && errno != EINTR)) return std::nullopt;
    done += static_cast<size_t>(std::max<ssize_t>(count, 0));
  }
  return bytes;
}

void write_private_file(const std::string& path, std::string_view bytes) {
  make_private_folder(fs::path(path).parent_path());
  write_file(path, bytes);
  std::error_code removed_meanwhile;
  fs::permissions(path, fs::perms::group_write | fs::perms::others_write, fs::perm_options::remove,
                  removed_meanwhile);
}

}  // namespace graft
