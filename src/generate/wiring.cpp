#include "generate/wiring.h"

#include <algorithm>
#include <cmath>

#include "ops/blockwise.h"
#include "ops/contraction.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/norm.h"
#include "ops/paged.h"

namespace graft::generate {
namespace {

Value widened(Value x) { return cast(x, DType::f32); }

/// `x` by the transposes of matrices [out, in], side by side.
Value product(Value x, Values matrices, int64_t bits) {
  if (bits != 0) return block_matmul(x, matrices, bits);
  // With the cast last, a device can keep the weights as narrow as they are stored.
  if (std::ranges::count(matrices, matrices[0].dtype(), &Value::dtype) != std::ssize(matrices))
    std::ranges::transform(matrices, matrices.begin(), widened);
  return matmul(x, swap_axes(widened(concat(matrices, 0)), 0, 1));
}

}  // namespace

void Wiring::enter(std::string op, std::string name) const {
  inputs_.tokens.graph().origins = {
      std::make_shared<Origin>(Origin{std::move(op), std::move(name)})};
}

Value Wiring::weight(const std::string& name, const Ints& shape) const {
  return inputs_.tokens.graph().constant(folder_.weight(name, shape));
}

Value Wiring::parameter(const std::string& name, int64_t length) const {
  return widened(weight(name, {length}));
}

Value Wiring::embed(const std::string& name, Value indices, int64_t rows, int64_t width) {
  enter("Embedding", name);
  return widened(take(weight(name + ".weight", {rows, width}), indices, 0));
}

Value Wiring::embed_tokens(const std::string& name, int64_t width, bool is_tied) {
  // A file may keep tied weights under either name.
  const auto or_else = [&](const std::string& own, const std::string& other) {
    const bool is_there = folder_.find(own + ".weight") != nullptr;
    return is_tied && !is_there && folder_.find(other + ".weight") != nullptr ? other : own;
  };
  head_ = or_else("lm_head", name);
  return embed(or_else(name, "lm_head"), inputs_.tokens, folder_.blueprint().vocabulary, width);
}

Value Wiring::embed_positions(const std::string& name, int64_t width) {
  return embed(name, inputs_.positions, folder_.blueprint().context, width);
}

Value Wiring::rms_norm(const std::string& name, Value x, double epsilon) {
  enter("RMSNorm", name);
  return graft::rms_norm(x, parameter(name + ".weight", x.dim(-1).constant()), x.rank() - 1,
                         epsilon);
}

Value Wiring::layer_norm(const std::string& name, Value x, double epsilon) {
  enter("LayerNorm", name);
  const Value scale = parameter(name + ".weight", x.dim(-1).constant());
  const Value bias = parameter(name + ".bias", x.dim(-1).constant());
  return graft::layer_norm(x, scale, bias, x.rank() - 1, epsilon);
}

Values Wiring::linears(Value x, const std::vector<Projection>& projections) {
  enter("Linear", projections[0].name);
  const int64_t depth = x.dim(1).constant();
  Values matrices, biases, parts;
  for (const auto& [name, width, has_bias, is_transposed] : projections) {
    matrices.push_back(is_transposed ? swap_axes(weight(name + ".weight", {depth, width}), 0, 1)
                                     : weight(name + ".weight", {width, depth}));
    biases.push_back(has_bias ? parameter(name + ".bias", width) : zeros(x, {width}));
  }
  Value all = product(x, matrices, bits_);
  if (std::ranges::any_of(projections, &Projection::has_bias)) all = all + concat(biases, 0);
  for (int64_t start = 0; const Projection& projection : projections) {
    parts.push_back(slice(all, 1, start, projection.width));
    start += projection.width;
  }
  return parts;
}

Value Wiring::split_heads(Value x) const {
  const int64_t size = folder_.blueprint().head_size;
  return reshape(x, {x.dim(0), floor_div(x.dim(1), size), size});
}

Value Wiring::rotate(Value heads) const {
  const Size &tokens = heads.dim(0), half = floor_div(heads.dim(2), 2);
  const Value pairs = reshape(heads, {tokens, heads.dim(1), 2, half});
  const auto turn = [&](int64_t which) {
    return reshape(slice(inputs_.turns, 1, which, 1), {tokens, 1, 2, half});
  };
  const Value straight = pairs * turn(0);
  return reshape(straight + reverse(pairs, 2) * turn(1), heads.shape());
}

Value Wiring::attend(int64_t layer, Value q, Value k, Value v, double scale, int64_t window) {
  enter("Attention", sformat("layer {}", layer));
  Value &keys = caches_[2 * layer], &values = caches_[2 * layer + 1];
  keys = paged_write(keys, k, inputs_.slots);
  values = paged_write(values, v, inputs_.slots);
  Value bias = scalar_like(q, 0);
  if (window > 0 && window < folder_.blueprint().context) {
    const Value earlier = iota(q.graph(), inputs_.tables.dim(1) * keys.dim(1));
    const Value age = unsqueeze(inputs_.positions, {1, 2}) - cast(earlier, DType::i32);
    bias = select(less(age, static_cast<double>(window)), bias, -HUGE_VAL);
  }
  const Value mixed =
      paged_attention(q, keys, values, inputs_.tables, inputs_.positions + 1, bias, scale);
  return reshape(mixed, {q.dim(0), q.dim(1) * q.dim(2)});
}

Value Wiring::wanted(Value x) { return take(x, inputs_.wanted, 0); }

Value Wiring::logits(Value x) {
  enter("Linear", "lm_head");
  const Value matrix =
      weight(head_ + ".weight", {folder_.blueprint().vocabulary, x.dim(1).constant()});
  // No later layer averages out its errors, so it keeps at least 8 bits.
  return product(x, {matrix}, bits_ == 0 ? 0 : 8);
}

}  // namespace graft::generate
