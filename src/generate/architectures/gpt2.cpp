// GPT-2.
#include <cmath>

#include "base/error.h"
#include "generate/wiring.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft::generate {
namespace {

const Architecture gpt2("gpt2", [](const Config& config) {
  const int64_t width = config.size("n_embd"), heads = config.size("n_head");
  const int64_t layers = config.size("n_layer"), inner = config.size("n_inner", 4 * width);
  if (width % heads != 0) throw bad_input("n_embd {} does not divide into {} heads", width, heads);
  const int64_t head_size = width / heads;
  const double epsilon = config.positive("layer_norm_epsilon", 1e-5);
  const double scale = config.flag("scale_attn_weights", true) ? 1 / std::sqrt(head_size) : 1;
  const bool fades = config.flag("scale_attn_by_inverse_layer_idx", false);
  const bool is_tied = config.flag("tie_word_embeddings", true);
  const Activation activation = find_activation(config.text("activation_function", "gelu_new"));

  const auto logits = [=](Wiring& net) {
    Value x = net.embed_tokens("transformer.wte", width, is_tied);
    x = x + net.embed_positions("transformer.wpe", width);
    for (int64_t layer = 0; layer < layers; ++layer) {
      const std::string name = sformat("transformer.h.{}.", layer);
      const auto linear = [&](const char* part, Value from, int64_t to) {
        return net.linear(from, {name + part, to, true, true});
      };
      const Value qkv = linear("attn.c_attn", net.layer_norm(name + "ln_1", x, epsilon), 3 * width);
      const auto third = [&](int64_t i) {
        return net.split_heads(slice(qkv, 1, i * width, width));
      };
      const Value q = third(0), k = third(1), v = third(2);
      const double divisor = fades ? static_cast<double>(layer + 1) : 1;
      x = x + linear("attn.c_proj", net.attend(layer, q, k, v, scale / divisor), width);
      if (layer == layers - 1) x = net.wanted(x);
      const Value wide = linear("mlp.c_fc", net.layer_norm(name + "ln_2", x, epsilon), inner);
      x = x + linear("mlp.c_proj", activation(wide), width);
    }
    return net.logits(net.layer_norm("transformer.ln_f", x, epsilon));
  };
  return Blueprint{.vocabulary = config.size("vocab_size"),
                   .context = config.size("n_positions", 1024),
                   .layers = layers,
                   .cached_heads = heads,
                   .head_size = head_size,
                   .logits = logits};
});

}  // namespace
}  // namespace graft::generate
