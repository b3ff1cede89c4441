#include "runtime/open.h"

#include "import/image/preprocess.h"
#include "runtime/stored/stored.h"

namespace graft {

std::unique_ptr<Model> open_model(std::shared_ptr<const FileBytes> file,
                                  const std::optional<std::string>& path,
                                  const Settings& settings) {
  return preprocessed(load_model(std::move(file), path), settings);
}

std::unique_ptr<Runner> open_runner(std::shared_ptr<const FileBytes> file,
                                    const std::optional<std::string>& path,
                                    const Settings& settings) {
  if (const std::string name = path.value_or("the model"); stored::is_compiled(file->bytes(), name))
    return stored::load(std::move(file), name, settings);
  return std::make_unique<Runner>(open_model(std::move(file), path, settings), settings);
}

}  // namespace graft
