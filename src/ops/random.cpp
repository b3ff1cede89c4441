#include "ops/random.h"

#include <cmath>
#include <numbers>

#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft {
namespace {

Value word(Graph& graph, uint64_t bits) {
  return graph.constant(tensor_of_integers(DType::u64, {}, {static_cast<int64_t>(bits)}));
}

/// Output number `step` of the generator SplitMix64.
Value split_mix(Value state, Value step) {
  Graph& graph = state.graph();
  Value z = state + (step + 1) * word(graph, 0x9e3779b97f4a7c15);
  z = (z ^ (z >> 30)) * word(graph, 0xbf58476d1ce4e5b9);
  z = (z ^ (z >> 27)) * word(graph, 0x94d049bb133111eb);
  return z ^ (z >> 31);
}

struct RandomUniformOp : RandomUniform {
  Type infer(Symbols& symbols, const Type& key, const Type& counter) const {
    if (key != Type{DType::u64} || counter != key)
      throw bad_input("the key and the counter must be u64 scalars, not {} and {}", key, counter);
    if (dtype != DType::f32 && dtype != DType::f64)
      throw bad_input("it gives f32 or f64, not {}", dtype);
    return Broadcast::op.infer(symbols, {shape}, Types{{dtype}})[0];
  }

  Value decompose(Value key, Value counter) const {
    const Value positions = cast(iota(key.graph(), product(shape)), DType::u64);
    return reshape(random_uniform_at({key, counter}, positions, dtype), shape);
  }
};

}  // namespace

const Op RandomUniform::op =
    define<RandomUniformOp>("random_uniform", Op::Kind::composite, "shape", "dtype");

Value random_uniform(const RandomStream& stream, Shape shape, DType dtype) {
  return apply_op(RandomUniform::op, {stream.key, stream.counter}, {std::move(shape), dtype});
}

Value random_uniform_at(const RandomStream& stream, Value positions, DType dtype) {
  const int digits = dtype == DType::f32 ? 24 : 53;
  const Value whole = split_mix(split_mix(stream.key, stream.counter), positions) >> (64 - digits);
  const DType holder = dtype == DType::f32 ? DType::i32 : DType::i64;
  return cast(cast(whole, holder), dtype) * std::ldexp(1, -digits);
}

// The Box-Muller transform.
Value random_normal(const RandomStream& stream, Shape shape, DType dtype) {
  const Value radius = sqrt(-2 * log(1 - random_uniform(stream, shape, dtype)));
  const Value turns = random_uniform({~stream.key, stream.counter}, std::move(shape), dtype);
  return radius * cos(turns * (2 * std::numbers::pi));
}

}  // namespace graft
