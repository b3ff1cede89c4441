#include "generate/architectures/llama.h"

#include <cmath>

#include "base/error.h"
#include "generate/wiring.h"
#include "ops/elementwise.h"

namespace graft::generate {
namespace {

const Architecture llama("llama", [](const Config& config) {
  Llama model(config, 2048);
  model.input_bias = model.output_bias = config.flag("attention_bias", false);
  model.mlp_bias = config.flag("mlp_bias", false);
  return model.blueprint();
});

}  // namespace

Llama::Llama(const Config& config, int64_t context, std::optional<int64_t> head_size)
    : width(config.size("hidden_size")),
      inner(config.size("intermediate_size")),
      heads(config.size("num_attention_heads")),
      epsilon(config.positive("rms_norm_eps", 1e-6)),
      activation(find_activation(config.text("hidden_act", "silu"))),
      is_tied(config.flag("tie_word_embeddings", false)) {
  sizes = {.vocabulary = config.size("vocab_size"),
           .context = config.size("max_position_embeddings", context),
           .layers = config.size("num_hidden_layers"),
           .cached_heads = config.size("num_key_value_heads", heads),
           .head_size = config.size("head_dim", head_size.value_or(width / heads))};
  if (heads % sizes.cached_heads != 0)
    throw bad_input("{} attention heads cannot share {} key and value heads evenly", heads,
                    sizes.cached_heads);
  sizes.context = sizes.rope.emplace(config, sizes.head_size, sizes.context).context();
}

Blueprint Llama::blueprint() const {
  Blueprint blueprint = sizes;
  blueprint.logits = [*this](Wiring& net) { return logits(net); };
  return blueprint;
}

Value Llama::attention(Wiring& net, int64_t layer, const std::string& name, Value x) const {
  const int64_t cached = sizes.cached_heads * sizes.head_size;
  const Values qkv = net.linears(x, {{name + "q_proj", heads * sizes.head_size, input_bias},
                                     {name + "k_proj", cached, input_bias},
                                     {name + "v_proj", cached, input_bias}});
  const auto placed = [&](Value joined, const char* norm) {
    const Value split = net.split_heads(joined);
    return net.rotate(norms_heads ? net.rms_norm(name + norm, split, epsilon) : split);
  };
  const Value q = placed(qkv[0], "q_norm"), k = placed(qkv[1], "k_norm");
  const double scale = 1 / std::sqrt(sizes.head_size);
  x = net.attend(layer, q, k, net.split_heads(qkv[2]), scale, window_(layer));
  return net.linear(x, {name + "o_proj", width, output_bias});
}

Value Llama::logits(Wiring& net) const {
  Value x = net.embed_tokens("model.embed_tokens", width, is_tied);
  for (int64_t layer = 0; layer < sizes.layers; ++layer) {
    const std::string name = sformat("model.layers.{}.", layer);
    x = x + attention(net, layer, name + "self_attn.",
                      net.rms_norm(name + "input_layernorm", x, epsilon));
    if (layer == sizes.layers - 1) x = net.wanted(x);
    const Values wide = net.linears(
        net.rms_norm(name + "post_attention_layernorm", x, epsilon),
        {{name + "mlp.gate_proj", inner, mlp_bias}, {name + "mlp.up_proj", inner, mlp_bias}});
    x = x + net.linear(activation(wide[0]) * wide[1], {name + "mlp.down_proj", width, mlp_bias});
  }
  return net.logits(net.rms_norm("model.norm", x, epsilon));
}

void Llama::slide(const Config& config, int64_t first) {
  std::vector<bool> slides;
  if (const std::optional<JsonValue> kinds = config.find("layer_types")) {
    for (const JsonValue& kind : kinds->items())
      slides.push_back(kind.string() == "sliding_attention");
    if (std::ssize(slides) != sizes.layers) throw kinds->mistaken_for("one for each layer");
  }
  const int64_t size = config.size("sliding_window", config.mentions("sliding_window") ? 0 : 4096);
  window_ = [=](int64_t layer) {
    return (slides.empty() ? layer >= first : slides[layer]) ? size : 0;
  };
}

}  // namespace graft::generate
