// Llama, and what its relatives may change in it.
#pragma once

#include "generate/architecture.h"

namespace graft::generate {

struct Llama {
  /// The two arguments are the defaults that differ in the family.
  Llama(const Config& config, int64_t context, std::optional<int64_t> head_size = {});

  /// Gives the `sliding_window` to the layers that `layer_types` names, or else to all from
  /// `first`.
  void slide(const Config& config, int64_t first);
  Blueprint blueprint() const;

  Blueprint sizes;
  int64_t width, inner, heads;
  double epsilon;
  Activation activation;
  bool is_tied;
  bool input_bias = false, output_bias = false;  ///< Of attention.
  bool mlp_bias = false;
  bool norms_heads = false;  ///< Those of queries and keys.

 private:
  Value attention(Wiring& net, int64_t layer, const std::string& name, Value x) const;
  Value logits(Wiring& net) const;

  /// By layer: how many tokens it attends to, or 0 for all.
  std::function<int64_t(int64_t)> window_ = [](int64_t /*layer*/) { return 0; };
};

}  // namespace graft::generate
