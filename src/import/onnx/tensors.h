// Turns stored tensors into `Tensor`s, which borrow from the model's files where they can.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/file.h"
#include "import/onnx/proto.h"

namespace graft::onnx {

/// Refuses, by name, an ONNX element type that the engine lacks.
DType dtype_of(int64_t element_type);

/// The tensor that an attribute holds, or that its numbers make. Empty for any other kind.
std::optional<Tensor> as_tensor(const Attribute& attribute);

/// A model's file, and those of its external data.
class Weights {
 public:
  /// A model given as bytes has no path.
  Weights(std::shared_ptr<const FileBytes> model, std::optional<std::string> path);

  /// Leaves the pages of a large tensor untouched.
  Tensor read(const StoredTensor& stored);
  /// Gives back the pages that decoding touched, and those that the system mapped around them.
  void drop_pages() const;
  void check_unchanged() const;

 private:
  Tensor read_external(const StoredTensor& stored, DType dtype);

  std::shared_ptr<const FileBytes> model_;
  std::optional<std::string> path_;
  std::map<std::string, std::shared_ptr<const FileBytes>> external_;  // By location.
};

}  // namespace graft::onnx
