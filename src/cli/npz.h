// NumPy's `.npz` format: a zip archive with one `.npy` file per array.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graft/tensor.h"

namespace graft {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

bool is_npz(std::string_view bytes);
NamedTensors read_npz(std::string_view bytes);
std::string npz_bytes(const NamedTensors& tensors);

}  // namespace graft
