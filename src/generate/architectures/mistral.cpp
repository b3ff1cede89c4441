// Mistral: Llama with a sliding window.
#include "generate/architectures/llama.h"

namespace graft::generate {
namespace {

const Architecture mistral("mistral", [](const Config& config) {
  Llama model(config, 131072);
  model.window = [window = sliding_window(config)](int64_t /*layer*/) { return window; };
  return model.blueprint();
});

}  // namespace
}  // namespace graft::generate
