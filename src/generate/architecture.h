// The kinds of model that can be loaded. Each is a file in architectures/.
#pragma once

#include <functional>

#include "generate/rope.h"
#include "ir/graph.h"

namespace graft::generate {

class Wiring;

/// What a `config.json` describes.
struct Blueprint {
  int64_t vocabulary = 0, context = 0, layers = 0, cached_heads = 0, head_size = 0;
  std::optional<Rope> rope;
  std::function<Value(Wiring&)> logits;
};

/// Constructing one makes it known to `read_blueprint`.
struct Architecture {
  Architecture(const std::string& model_type, Blueprint (*read)(const Config&));
};

Blueprint read_blueprint(const Config& config);

using Activation = Value (*)(Value);
/// By its name in transformers.
Activation find_activation(const std::string& name);

}  // namespace graft::generate
