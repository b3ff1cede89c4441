// NumPy's `.npy` format: a header in Python syntax, then the elements.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "graft/tensor.h"

namespace graft {

struct Array {
  Tensor tensor;
  bool complex = false;  ///< It is complex64, and the tensor has the two parts on a last axis.
};

bool is_npy(std::string_view bytes);

/// Reads a file of `size` bytes in order. `read` fills its whole buffer, or throws.
Array read_npy(uint64_t size, const std::function<void(void*, size_t)>& read);
Array read_npy(std::string_view bytes);

/// NumPy has no bf16, which is therefore written as f32.
std::string npy_bytes(const Array& array);

}  // namespace graft
