// Qwen2 is Llama with biases, and Qwen3 is Llama with normalised heads.
#include "base/error.h"
#include "generate/architectures/llama.h"

namespace graft::generate {
namespace {

/// Either may have a window in some of its layers.
Blueprint with_windows(Llama model, const Config& config) {
  if (!config.flag("use_sliding_window", false)) return model.blueprint();
  std::vector<bool> slides;
  if (const std::optional<JsonValue> kinds = config.find("layer_types")) {
    for (const JsonValue& kind : kinds->items())
      slides.push_back(kind.string() == "sliding_attention");
    if (std::ssize(slides) != model.sizes.layers) throw kinds->mistaken_for("one for each layer");
  } else {
    const std::optional<JsonValue> given = config.find("max_window_layers");
    const int64_t first = given ? given->integer() : 28;
    for (int64_t layer = 0; layer < model.sizes.layers; ++layer) slides.push_back(layer >= first);
  }
  model.window = [slides, window = sliding_window(config)](int64_t layer) {
    return slides[layer] ? window : 0;
  };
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
