// An `.info` file, read and checked for its structure. Versions 1 and 2 look alike from here on.
#pragma once

#include <map>
#include <vector>

#include "import/akg/desc.h"

namespace graft::akg {

struct Translator;

/// A position in `Kernel::tensors`.
using TensorId = size_t;

struct Step {
  const Translator* translator;
  std::vector<TensorId> operands;
  TensorId result;
  /// With the constant inputs that stand for attributes.
  std::map<std::string, JsonValue, std::less<>> attributes;
  std::string place;  ///< "op 3 (Add)".
};

struct Kernel {
  /// Each use of a constant has an entry of its own.
  std::vector<Desc> tensors;
  std::vector<TensorId> inputs, outputs;
  std::vector<Step> steps;
  std::string process, arch, feature;
  bool vendor_library = false;
};

constexpr size_t kernel_mebibytes = 16;

/// Whether bytes that come without a name are meant as a kernel.
bool looks_like_kernel(std::string_view bytes);
/// Takes what `decode_text` gives.
Kernel read_kernel(std::string_view text);

}  // namespace graft::akg
