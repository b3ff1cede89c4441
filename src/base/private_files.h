// Files that only this user can have written. A cache needs that, since its kernels are run.
#pragma once

#include <optional>
#include <string>

namespace graft {

/// Whether it is there, and anyone but this user and root could change it.
bool others_can_write(const std::string& path);

/// Nothing if the file cannot be read, or others could have written it.
std::optional<std::string> read_private_file(const std::string& path);
/// Atomically. Any folders that it makes are closed to others, whatever the umask.
void write_private_file(const std::string& path, std::string_view bytes);

}  // namespace graft
