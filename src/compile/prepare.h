// Having the providers build their kernels.
#pragma once

#include <optional>

#include "base/log.h"
#include "compile/fuse.h"
#include "compile/program.h"

namespace graft {

/// A step for each group, without its slots. Equal kernels are built once, and the others in
/// parallel. If any fails, its provider is banned for that region, and there is no result.
std::optional<std::vector<Step>> prepare_kernels(const Fusion& fusion, Placer& placer, int threads,
                                                 Progress& progress);

/// The nodes of the user's model that are computed off the requested device.
std::vector<Fallback> find_fallbacks(const Fusion& fusion, Placer& placer);

}  // namespace graft
