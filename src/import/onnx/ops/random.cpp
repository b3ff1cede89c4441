// Ops that draw random numbers.
#include "ops/random.h"

#include "base/hash.h"
#include "import/onnx/lesson.h"
#include "import/onnx/ops/common.h"
#include "import/onnx/tensors.h"
#include "ops/norm.h"
#include "ops/reduce.h"
#include "ops/serial.h"

namespace graft::onnx {
namespace {

/// The same in every run if the node has a seed, and otherwise new in each. A trainer has its own.
RandomStream stream_of(Call& c) {
  const auto word = [&](uint64_t bits) {
    return c.graph().constant(tensor_of_integers(DType::u64, {}, {static_cast<int64_t>(bits)}));
  };
  if (Lesson* lesson = c.lesson(); lesson != nullptr && (lesson->key || !c.has("seed"))) {
    c.ignore("seed");
    return {lesson->key ? lesson->key : word(0), word(lesson->draws++)};
  }
  if (!c.has("seed")) return {word(0), c.entropy()};
  const Tensor seed = c.tensor("seed");
  return {word(hash_bytes(bytes_of(seed))), word(0)};
}

DType drawn_as(DType dtype) { return dtype == DType::f64 ? DType::f64 : DType::f32; }

DType result_type(Call& c, DType fallback) {
  return c.has("dtype") ? dtype_of(c.integer("dtype")) : fallback;
}

Value uniform(Call& c, const Shape& shape, DType dtype) {
  const double low = c.real("low", 0);
  return random_uniform(stream_of(c), shape, dtype) * (c.real("high", 1) - low) + low;
}

Value normal(Call& c, const Shape& shape, DType dtype) {
  return random_normal(stream_of(c), shape, dtype) * c.real("scale", 1) + c.real("mean", 0);
}

template <Value distribution(Call&, const Shape&, DType), bool like_input>
Value draw(Call& c) {
  const Type type{result_type(c, like_input ? c[0].dtype() : DType::f32),
                  like_input ? c[0].shape() : shape_of(c.integers("shape"))};
  check::floating(type);
  return cast(distribution(c, type.shape, drawn_as(type.dtype)), type.dtype);
}

Value bernoulli(Call& c) {
  const Value chance = widened(c[0]);
  check::floating(chance.type());
  return cast(less(random_uniform(stream_of(c), chance.shape(), chance.dtype()), chance),
              result_type(c, c[0].dtype()));
}

/// A sample is the number of classes whose cumulative chance does not exceed a uniform one.
Value multinomial(Call& c) {
  const Value scores = widened(c[0]);
  if (scores.rank() != 2) throw bad_input("it needs a matrix, not {}", scores.type());
  const Value limits = unsqueeze(scan(op::add, softmax(scores, 1), 1), {1});
  const Value total = slice(limits, 2, scores.dim(1) - 1, 1);
  const Value samples =
      random_uniform(stream_of(c), {scores.dim(0), c.integer("sample_size", 1), 1}, scores.dtype());
  const Value passed = less_equal(limits, samples * total) & less(limits, total);
  return squeeze(sum(cast(passed, result_type(c, DType::i32)), {2}), {2});
}

Values dropout(Call& c) {
  const Value x = c[0];
  const DType real = drawn_as(x.dtype());
  const DType mask_type = c.opset() < 10 ? x.dtype() : DType::boolean;
  const bool always_trains = c.opset() < 7 && !c.flag("is_test");
  Value trains = c.has(2) ? c.scalar(2) : scalar(c.graph(), DType::boolean, always_trains);
  if (c.lesson() != nullptr) trains = scalar(c.graph(), DType::boolean, c.lesson()->key ? 1 : 0);
  const Value ratio =
      c.has(1) ? cast(c.scalar(1), real) : scalar(c.graph(), real, c.real("ratio", 0.5));
  if (known_scalar(trains) == 0 || known_scalar(ratio) == 0) {
    c.ignore("seed");
    return {x, broadcast(scalar(c.graph(), mask_type, 1), x.shape())};
  }
  const Value dropped = select(trains, ratio, 0);
  const Value kept = less_equal(dropped, random_uniform(stream_of(c), x.shape(), real));
  return {cast(select(kept, widened(x) / (1 - dropped), 0), x.dtype()), cast(kept, mask_type)};
}

constexpr Translator table[] = {
    {"Bernoulli", bernoulli},
    {"Dropout", dropout},
    {"Multinomial", multinomial},
    {"RandomNormal", draw<normal, false>},
    {"RandomNormalLike", draw<normal, true>},
    {"RandomUniform", draw<uniform, false>},
    {"RandomUniformLike", draw<uniform, true>},
};

}  // namespace

Translators random_ops() { return table; }

}  // namespace graft::onnx
