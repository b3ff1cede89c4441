// NumPy's `.npz` format: a zip archive with one `.npy` file per array.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/npy.h"

namespace graft {

using NamedArrays = std::vector<std::pair<std::string, Array>>;

bool is_npz(std::string_view bytes);
NamedArrays read_npz(std::string_view bytes);
std::string npz_bytes(const NamedArrays& arrays);

}  // namespace graft
