#include "ops/contraction.h"

#include <numeric>

#include "ops/check.h"
#include "ops/conv_gradient.h"
#include "ops/conv_transpose.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft {
namespace {

void multiply_add(double& total, double a, double b) { total += a * b; }

void multiply_add(Wide& total, Wide a, Wide b) {
  total = static_cast<uint64_t>(total) + static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
}

void check_numbers(const Type& a, const Type& b) {
  check::same_dtype(a, b);
  if (a.dtype == DType::boolean) throw bad_input("it needs numbers, not {}", a);
}

template <class T>
std::vector<T> batch_of(const std::vector<T>& shape) {
  return {shape.begin(), shape.end() - 2};
}

struct MatMulOp {
  static Type infer(Symbols& symbols, const Type& a, const Type& b) {
    check_numbers(a, b);
    check::rank_at_least(a, 2);
    check::rank_at_least(b, 2);
    if (!symbols.equal(a.dim(-1), b.dim(-2)))
      throw bad_input("cannot multiply {} by {}: inner sizes {} and {} differ", a, b, a.dim(-1),
                      b.dim(-2))
          .remedy("check the shapes of the inputs; weights stored as [out, in] need a transpose");
    Shape shape = check::broadcast(symbols, batch_of(a.shape), batch_of(b.shape));
    shape.insert(shape.end(), {a.dim(-2), b.dim(-1)});
    return {a.dtype, shape};
  }

  template <class Number>
  static void multiply(const Tensor& a, const Tensor& b, const Tensor& result) {
    const Ints batch = batch_of(result.shape());
    const int64_t rows = result.shape()[batch.size()];
    const int64_t cols = result.shape().back();
    const int64_t depth = a.shape().back();
    const std::vector<Number> left = elements<Number>(a);
    const std::vector<Number> right = elements<Number>(b);
    std::vector<Number> totals(static_cast<size_t>(result.count()));
    Ints at(batch.size(), 0);
    auto matrix_of = [&](const Tensor& operand) {
      const Ints strides = broadcast_strides(batch_of(operand.shape()), batch.size());
      return std::inner_product(at.begin(), at.end(), strides.begin(), int64_t{0});
    };
    Number* z = totals.data();
    do {
      const Number* x = left.data() + matrix_of(a) * rows * depth;
      const Number* y = right.data() + matrix_of(b) * depth * cols;
      for (int64_t m = 0; m < rows; ++m, z += cols)
        for (int64_t k = 0; k < depth; ++k)
          for (int64_t n = 0; n < cols; ++n) multiply_add(z[n], x[m * depth + k], y[k * cols + n]);
    } while (advance(at, batch));
    assign(result, totals);
  }

  static void evaluate(const Tensor& a, const Tensor& b, const Tensor& result) {
    is_float(a.dtype()) ? multiply<double>(a, b, result) : multiply<Wide>(a, b, result);
  }

  static Values gradient(Value a, Value b, Value /*y*/, Value dy) {
    const auto turned = [](Value x) { return swap_axes(x, -1, -2); };
    const Value da = matmul(dy, turned(b));
    // One matrix of weights meets all the rows in one product.
    if (b.rank() == 2)
      for (Value* x : {&a, &dy})
        *x = reshape(*x, {product(std::span(x->shape()).first(x->rank() - 1)), x->dim(-1)});
    // The gradient then lies as the weights do.
    return {da, b->is(Transpose::op) ? turned(matmul(turned(dy), a)) : matmul(turned(a), dy)};
  }
};

struct ConvOp : Conv {
  Type infer(Symbols& symbols, const Type& x, const Type& w) const {
    check_numbers(x, w);
    check::rank_at_least(x, 3);
    const size_t axes = x.shape.size() - 2;
    if (w.rank() != x.rank() || strides.size() != axes || dilations.size() != axes ||
        before.size() != axes || after.size() != axes)
      throw bad_input("the weights {}, strides {}, dilations {} and padding {} do not suit {}", w,
                      strides, dilations, before, x);
    if (!is_static(w.shape)) throw bad_input("the weights {} must have a fixed shape", w);
    if (groups < 1 || w.dim(0).constant() % groups != 0 ||
        !symbols.equal(x.dim(1), w.dim(1) * groups))
      throw bad_input("the channels of {} do not match the weights {} in {} groups", x, w, groups)
          .remedy("check the shapes of the inputs: channels come second");
    Shape shape = {x.dim(0), w.dim(0)};
    for (size_t i = 0; i < axes; ++i) {
      if (symbols.less(before[i], 0) || symbols.less(after[i], 0))
        throw bad_input("the padding {} and {} must not be negative", before, after);
      shape.push_back(window_count(symbols, before[i] + x.shape[i + 2] + after[i], w.shape[i + 2],
                                   strides[i], dilations[i]));
    }
    return {x.dtype, shape};
  }

  /// For each tap and each output pixel, the input pixel that it reads; -1 in the padding.
  Ints pixels_read(const Ints& image, const Ints& kernel, const Ints& output) const {
    Ints table;
    Ints tap(kernel.size(), 0);
    Ints at(output.size(), 0);
    do {
      do {
        int64_t pixel = 0;
        for (size_t i = 0; i < image.size() && pixel >= 0; ++i) {
          const int64_t here = at[i] * strides[i] + tap[i] * dilations[i] - before[i].constant();
          pixel = here < 0 || here >= image[i] ? -1 : pixel * image[i] + here;
        }
        table.push_back(pixel);
      } while (advance(at, output));
    } while (advance(tap, kernel));
    return table;
  }

  template <class Number>
  void correlate(const Tensor& x, const Tensor& w, const Tensor& result) const {
    auto spatial = [](const Tensor& t) { return Ints(t.shape().begin() + 2, t.shape().end()); };
    const Ints table = pixels_read(spatial(x), spatial(w), spatial(result));
    const int64_t area = count_of(spatial(x));
    const int64_t taps = count_of(spatial(w));
    const int64_t pixels = count_of(spatial(result));
    const int64_t filters = w.shape()[0];
    const int64_t depth = w.shape()[1];
    const std::vector<Number> images = elements<Number>(x);
    const std::vector<Number> weights = elements<Number>(w);
    std::vector<Number> totals(static_cast<size_t>(result.count()));
    for (int64_t plane = 0; plane < x.shape()[0] * filters; ++plane) {
      const int64_t filter = plane % filters;
      const int64_t first = (plane / filters * groups + filter / (filters / groups)) * depth;
      for (int64_t c = 0; c < depth; ++c)
        for (int64_t tap = 0; tap < taps; ++tap)
          for (int64_t p = 0; p < pixels; ++p) {
            const int64_t read = table[tap * pixels + p];
            multiply_add(totals[plane * pixels + p],
                         read < 0 ? 0 : images[(first + c) * area + read],
                         weights[(filter * depth + c) * taps + tap]);
          }
    }
    assign(result, totals);
  }

  void evaluate(const Tensor& x, const Tensor& w, const Tensor& result) const {
    is_float(x.dtype()) ? correlate<double>(x, w, result) : correlate<Wide>(x, w, result);
  }

  Values gradient(Value x, Value w, Value y, Value dy) const {
    ConvTranspose back{strides, dilations, before, {}, groups};
    for (int i = 0; i < x.rank() - 2; ++i)
      back.after.push_back((y.dim(i + 2) - 1) * strides[i] + (w.dim(i + 2) - 1) * dilations[i] + 1 -
                           before[i] - x.dim(i + 2));
    return {conv_transpose(dy, w, back), conv_weight_gradient(x, dy, *this, w.shape())};
  }
};

}  // namespace

const Op MatMul::op = define<MatMulOp>("matmul", Op::Kind::contraction);
const Op Conv::op = define<ConvOp>("conv", Op::Kind::contraction, "strides", "dilations", "before",
                                   "after", "groups");

Value matmul(Value a, Value b) {
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, {1})), {-1});
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b), {-2});
  return apply_op(MatMul::op, broadcastable({a, b}, 2));
}

Value conv(Value x, Value weights, const Conv& how) {
  return apply_op(Conv::op, {x, with_fixed_shape(weights)},
                  {how.strides, how.dilations, how.before, how.after, how.groups});
}

}  // namespace graft
