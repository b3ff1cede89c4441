// The safetensors format: the length of a JSON header, the header, and the elements.
#pragma once

#include <memory>
#include <string>

#include "base/file.h"
#include "base/tensor.h"

namespace graft {

/// The tensors borrow from the file, and may not be aligned.
NamedTensors read_safetensors(const std::shared_ptr<const FileBytes>& file);
/// Tensors on a device are downloaded one at a time.
void write_safetensors(const NamedTensors& tensors, const Sink& sink);

}  // namespace graft
