// Mistral: Llama with a sliding window.
#include "generate/architectures/llama.h"

namespace graft::generate {
namespace {

const Architecture mistral("mistral", [](const Config& config) {
  Llama model(config, 131072);
  model.slide(config, 0);
  return model.blueprint();
});

}  // namespace
}  // namespace graft::generate
