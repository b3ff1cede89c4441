// A model whose inputs are images of bytes. Their preparation is ordinary nodes, which fuse.
#pragma once

#include "base/options.h"
#include "import/model.h"

namespace graft {

/// By the options `preprocess` and `aipp`. Without them, it is the model itself.
std::unique_ptr<Model> preprocessed(std::unique_ptr<Model> model, const Settings& settings);

}  // namespace graft
