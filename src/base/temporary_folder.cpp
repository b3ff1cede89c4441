#include "base/temporary_folder.h"

#include <cstdlib>
#include <system_error>

#include "base/error.h"

namespace graft {

namespace fs = std::filesystem;

TemporaryFolder::TemporaryFolder() {
  std::string pattern = fs::absolute(fs::temp_directory_path() / "graft-XXXXXX");
  if (mkdtemp(pattern.data()) == nullptr)
    throw failure("cannot create '{}': {}", pattern, std::generic_category().message(errno));
  path = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

}  // namespace graft
