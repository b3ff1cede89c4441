// One launch of a kernel, in buffers of its own that show any stray write.
#pragma once

#include "compile/program.h"

namespace graft::conform {

struct Launched {
  std::vector<Tensor> outputs;  ///< As they are stored.
  Status status{};
};

enum class Timing {
  alone,   ///< The inputs are there before the launch, so nothing depends on events.
  queued,  ///< They come late on another stream, which the kernel's stream waits for.
};

/// The inputs are the bytes of the region's.
Launched launch(const Step& step, const std::vector<Tensor>& inputs, const Ints& symbols,
                Timing timing);

}  // namespace graft::conform
