#include "runtime/open.h"

#include "device/loader.h"
#include "import/image/preprocess.h"
#include "runtime/stored/stored.h"

namespace graft {

std::unique_ptr<Model> open_model(const ModelFile& file, const Settings& settings) {
  load_custom_ops(settings);
  return preprocessed(load_model(file), settings);
}

std::unique_ptr<Runner> open_runner(const ModelFile& file, const Settings& settings) {
  if (stored::is_compiled(file.bytes->bytes(), file.name()))
    return stored::load(file.bytes, file.name(), settings);
  return std::make_unique<Runner>(open_model(file, settings), settings);
}

}  // namespace graft
