// Telling the files that users take for a model from the real thing.
#pragma once

#include <string>
#include <string_view>

namespace graft {

/// Throws if it is not of the `wanted` kind, such as "an ONNX model", but of another that is known.
void refuse_mistaken_file(std::string_view bytes, std::string_view wanted);
/// The same for a folder that is given in place of a model.
void refuse_mistaken_folder(const std::string& path);

}  // namespace graft
