// Sharing memory between Python's arrays and graft's tensors.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "graft/tensor.h"

namespace graft {

/// A tensor over the memory of a DLPack producer or a buffer. Nothing, unless the elements are on
/// the host, row-major, aligned, in native byte order and of a type that graft has.
std::optional<Tensor> borrow(nanobind::handle array);

/// A NumPy array over the tensor's memory.
nanobind::object to_numpy(const Tensor& tensor);

}  // namespace graft
