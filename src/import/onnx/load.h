// The ONNX front end.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/file.h"
#include "import/model.h"

namespace graft::onnx {

/// External data is looked for beside `path`, which a model given as bytes does not have.
std::unique_ptr<Model> load(std::shared_ptr<const FileBytes> file,
                            const std::optional<std::string>& path);

}  // namespace graft::onnx
