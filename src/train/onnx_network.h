// An ONNX model, as a network to train.
#pragma once

#include <memory>
#include <optional>

#include "base/file.h"
#include "graft/train.h"
#include "train/network.h"

namespace graft {

/// Of `training`, the output, the head and the seed count. A model given as bytes has no path.
std::unique_ptr<Network> onnx_network(std::shared_ptr<const FileBytes> file,
                                      const std::optional<std::string>& path,
                                      const Training& training);

}  // namespace graft
