// Qwen2 is Llama with biases, and Qwen3 is Llama with normalised heads.
#include "generate/architectures/llama.h"

namespace graft::generate {
namespace {

/// Either may have a window in some of its layers.
Blueprint with_windows(Llama model, const Config& config) {
  const std::optional<JsonValue> first = config.find("max_window_layers");
  if (config.flag("use_sliding_window", false)) model.slide(config, first ? first->integer() : 28);
  return model.blueprint();
}

const Architecture qwen2("qwen2", [](const Config& config) {
  Llama model(config, 32768);
  model.input_bias = true;
  return with_windows(model, config);
});

const Architecture qwen3("qwen3", [](const Config& config) {
  Llama model(config, 32768, 128);
  model.input_bias = model.output_bias = config.flag("attention_bias", false);
  model.norms_heads = true;
  return with_windows(model, config);
});

}  // namespace
}  // namespace graft::generate
