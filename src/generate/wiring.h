// The layers from which an architecture builds its graph. Activations are f32, with a row for each
// token of a step, whichever request it is from.
#pragma once

#include "generate/folder.h"

namespace graft::generate {

/// Of a step with T tokens, as values or as tensors.
template <class T>
struct StepInputs {
  T tokens, positions;  ///< i32 [T].
  T slots, tables;      ///< See ops/paged.h.
  T wanted;             ///< i32 [W]: the rows that get logits.
  T turns;              ///< f32 [T, 2, head size], from `Rope::turns`.
};

/// A weight and perhaps a bias, named as in PyTorch: `name` + ".weight".
struct Projection {
  std::string name;
  int64_t width;
  bool has_bias = false;
  bool is_transposed = false;  ///< Stored as [in, out].
};

class Wiring {
 public:
  /// Matrices are rounded to `bits`, unless that is 0. There are two caches for each layer.
  Wiring(const Folder& folder, int64_t bits, const StepInputs<Value>& inputs, Values caches)
      : folder_(folder), bits_(bits), inputs_(inputs), caches_(std::move(caches)) {}

  Value embed_tokens(const std::string& name, int64_t width, bool is_tied);
  Value embed_positions(const std::string& name, int64_t width);
  // Both over the last axis.
  Value rms_norm(const std::string& name, Value x, double epsilon);
  Value layer_norm(const std::string& name, Value x, double epsilon);

  Value linear(Value x, const Projection& projection) { return linears(x, {projection})[0]; }
  /// In one product.
  Values linears(Value x, const std::vector<Projection>& projections);

  /// [T, heads * size] as [T, heads, size].
  Value split_heads(Value x) const;
  Value rotate(Value heads) const;
  /// Caches `k` and `v`, and attends to the last `window` tokens, or to all if that is 0. The heads
  /// come out joined.
  Value attend(int64_t layer, Value q, Value k, Value v, double scale, int64_t window = 0);

  /// Drops the rows that get no logits. No attention can follow.
  Value wanted(Value x);
  /// By `lm_head`, or by the table of tokens.
  Value logits(Value x);

  /// As the step leaves them.
  const Values& caches() const { return caches_; }

 private:
  void enter(std::string op, std::string name) const;
  Value weight(const std::string& name, const Ints& shape) const;
  Value parameter(const std::string& name, int64_t length) const;
  Value embed(const std::string& name, Value indices, int64_t rows, int64_t width);

  const Folder& folder_;
  int64_t bits_;
  StepInputs<Value> inputs_;
  Values caches_;
  std::string head_;
};

}  // namespace graft::generate
