// An ONNX or Paddle model, as a network to train.
#pragma once

#include <memory>

#include "base/options.h"
#include "graft/train.h"
#include "import/model_file.h"
#include "train/network.h"

namespace graft {

/// Of `training`, the output, the head and the seed count.
std::unique_ptr<Network> open_network(const ModelFile& file, const Training& training,
                                      const Settings& settings);

}  // namespace graft
