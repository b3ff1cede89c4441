// Sharing memory between Python's arrays and graft's tensors.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "graft/graft.h"

namespace graft {

class Device;

/// Paths and options arrive as bytes, because a file's name need not be UTF-8.
inline std::string raw(const nanobind::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

/// A tensor over the memory of a DLPack producer or a buffer. Nothing, unless the elements are
/// row-major, aligned, in native byte order and of a type that graft has. Memory that is not the
/// host's must be that of the session's device.
std::optional<Tensor> borrow(const Session& session, nanobind::handle array);
std::optional<Tensor> borrow(Device& device, nanobind::handle array);

/// A NumPy array over the memory of a tensor on the host.
nanobind::object to_numpy(const Tensor& tensor);
/// A DLPack producer over the tensor's memory, wherever that is.
nanobind::object to_dlpack(const Tensor& tensor);

/// `borrow`, for the host's memory alone.
std::optional<Tensor> view_of(nanobind::handle array);
/// A DLPack capsule of the elements, on the host. Axis `i` of the tensor is its axis `order[i]`.
nanobind::object to_capsule(const Tensor& tensor, const std::vector<size_t>& order);
/// Of about 64 KiB of the elements, from all over each tensor.
uint64_t sample_hash(const std::vector<Tensor>& tensors);

}  // namespace graft
