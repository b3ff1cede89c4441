// The file of a model, before its format is known.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/file.h"

namespace graft {

struct ModelFile {
  /// A Paddle model may also be named by its folder, or by the prefix of its files.
  static ModelFile open(const std::string& path);
  static ModelFile copy_of(std::string_view bytes) { return {FileBytes::copy_of(bytes)}; }

  /// For messages.
  std::string name() const { return path.value_or("the model"); }

  std::shared_ptr<const FileBytes> bytes;
  std::optional<std::string> path;
};

}  // namespace graft
