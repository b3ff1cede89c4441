#include "generate/architecture.h"

#include <map>

#include "base/error.h"
#include "ops/activation.h"

namespace graft::generate {
namespace {

constexpr int64_t most_layers = 1024;

auto& architectures() {
  static std::map<std::string, Blueprint (*)(const Config&)> all;
  return all;
}

template <class Entry>
Entry look_up(const std::map<std::string, Entry>& table, std::string_view what,
              const std::string& name) {
  if (table.contains(name)) return table.at(name);
  std::vector<std::string> names;
  for (const auto& [known, entry] : table) names.push_back(known);
  throw bad_input("the {} '{}' is not known", what, name).remedy("one of " + join(names));
}

Value exact_gelu(Value x) { return gelu(x, false); }
Value tanh_gelu(Value x) { return gelu(x, true); }

}  // namespace

Architecture::Architecture(const std::string& model_type, Blueprint (*read)(const Config&)) {
  architectures().emplace(model_type, read);
}

Blueprint read_blueprint(const Config& config) {
  const auto read = look_up(architectures(), "architecture", config.at("model_type").string());
  if (config.find("quantization_config"))
    throw bad_input("its weights are quantised in a form that graft does not read")
        .remedy("load the original model, with the setting weights at int8 or int4");
  if (!config.flag("is_causal", true))
    throw bad_input("its attention is not causal, so it cannot generate text")
        .remedy("a model without is_causal: false");
  Blueprint blueprint = read(config);
  if (blueprint.layers > most_layers)
    throw bad_input("it has {} layers, and the limit is {}", blueprint.layers, most_layers);
  return blueprint;
}

Activation find_activation(const std::string& name) {
  return look_up<Activation>({{"gelu", exact_gelu},
                              {"gelu_fast", tanh_gelu},
                              {"gelu_new", tanh_gelu},
                              {"gelu_pytorch_tanh", tanh_gelu},
                              {"relu", relu},
                              {"silu", silu},
                              {"swish", silu}},
                             "activation", name);
}

}  // namespace graft::generate
