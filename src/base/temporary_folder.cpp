#include "base/temporary_folder.h"

#include <cstdlib>
#include <system_error>

#include "base/error.h"
#include "base/system.h"

namespace graft {

namespace fs = std::filesystem;

TemporaryFolder::TemporaryFolder() {
  std::string pattern = fs::absolute(fs::temp_directory_path() / "graft-XXXXXX");
  if (mkdtemp(pattern.data()) == nullptr)
    throw failure("cannot create '{}': {}", pattern, system_message());
  path = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

}  // namespace graft
