// The matrix unit. It sums fp16 in fp32, and integers exactly.
#include <algorithm>
#include <cmath>

#include "ops.h"

namespace graft::simnpu {
namespace {

/// sums[rows, columns] += a[rows, depth] b[depth, columns].
template <class Number>
void multiply(Number* __restrict sums, const Number* a, const Number* b, int64_t rows,
              int64_t depth, int64_t columns) {
  // A block of `b` stays in the cache for all the rows.
  constexpr int64_t block_depth = 128, block_columns = 512;
  for (int64_t left = 0; left < columns; left += block_columns)
    for (int64_t top = 0; top < depth; top += block_depth)
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t width = std::min(block_columns, columns - left);
        const int64_t bottom = std::min(top + block_depth, depth);
        Number* z = sums + row * columns + left;
        for (int64_t k = top, step; k < bottom; k += step) {
          const Number *x = a + row * depth + k, *y = b + k * columns + left;
          step = k + 4 <= bottom ? 4 : 1;
          if (step == 1) {
            for (int64_t n = 0; n < width; ++n) z[n] += x[0] * y[n];
          } else {
            for (int64_t n = 0; n < width; ++n)
              z[n] += x[0] * y[n] + x[1] * y[columns + n] + x[2] * y[2 * columns + n] +
                      x[3] * y[3 * columns + n];
          }
        }
      }
}

Ints batch_of(const Ints& shape) { return {shape.begin(), shape.end() - 2}; }

template <class Number>
struct Matrices {
  Ints shape;
  std::vector<Number> numbers;
};

template <class Number>
Matrices<Number> matrices(const Array& array) {
  return {array.shape, read<Number>(array)};
}

/// Both batches broadcast to `batch`.
template <class Number>
Matrices<Number> product(const Matrices<Number>& a, const Matrices<Number>& b, const Ints& batch) {
  const int64_t rows = a.shape.end()[-2], depth = a.shape.back(), columns = b.shape.back();
  Matrices<Number> result{batch, std::vector<Number>(count_of(batch) * rows * columns)};
  result.shape.insert(result.shape.end(), {rows, columns});
  Ints lefts;
  walk(stretched(batch_of(a.shape), batch), [&](int64_t, int64_t left) { lefts.push_back(left); });
  walk(stretched(batch_of(b.shape), batch), [&](int64_t i, int64_t right) {
    multiply(result.numbers.data() + i * rows * columns, a.numbers.data() + lefts[i] * rows * depth,
             b.numbers.data() + right * depth * columns, rows, depth, columns);
  });
  return result;
}

template <class Number>
void matmul_of(const Call& c) {
  c.give(
      product(matrices<Number>(c.in[0]), matrices<Number>(c.in[1]), batch_of(c.out.shape)).numbers);
}

/// Lays out each group's windows as the columns of a matrix, and multiplies the filters by that.
template <class Number>
void conv_of(const Call& c) {
  const Ints &shape = c.in[0].shape, &kernel = c.in[1].shape, &result = c.out.shape;
  Ints corner = c.list("before"), padded = shape;
  for (size_t i = 0; i < corner.size(); ++i) padded[i + 2] += corner[i] + c.list("after")[i];
  corner.insert(corner.begin(), 2, 0);
  std::vector<Number> images(count_of(padded));
  walk(part(padded, corner, shape),
       [&, x = read<Number>(c.in[0])](int64_t i, int64_t offset) { images[offset] = x[i]; });

  const Ints strides = dense(padded).strides;
  View windows{{kernel.begin() + 1, kernel.end()}, {strides.begin() + 1, strides.end()}};
  const int64_t depth = count_of(windows.shape);
  for (size_t i = 0; i + 2 < shape.size(); ++i) {
    windows.strides[i + 1] *= c.list("dilations")[i];
    windows.shape.push_back(result[i + 2]);
    windows.strides.push_back(strides[i + 2] * c.list("strides")[i]);
  }

  const int64_t groups = c.integer("groups"), filters = kernel[0] / groups;
  const int64_t pixels = count_of({result.begin() + 2, result.end()});
  const std::vector<Number> weights = read<Number>(c.in[1]);
  std::vector<Number> sums(c.out.count());
  for (int64_t i = 0; i < shape[0] * groups; ++i, windows.start += kernel[1] * strides[1])
    multiply(sums.data() + i * filters * pixels, weights.data() + i % groups * filters * depth,
             viewed(images, windows).data(), filters, depth, pixels);
  c.give(sums);
}

void matmul(const Call& c) { c.out.is_float() ? matmul_of<float>(c) : matmul_of<int64_t>(c); }
void conv(const Call& c) { c.out.is_float() ? conv_of<float>(c) : conv_of<int64_t>(c); }

void attention(const Call& c) {
  View keys = dense(c.in[1].shape);
  for (Ints* axes : {&keys.shape, &keys.strides}) std::swap(axes->end()[-1], axes->end()[-2]);
  const Ints batch = batch_of(c.out.shape);
  Matrices<float> weights =
      product(matrices<float>(c.in[0]), {keys.shape, viewed(read<float>(c.in[1]), keys)}, batch);

  const double scale = c.attributes.at("scale").real, fill = c.attributes.at("fill").real;
  const std::vector<float> keep = read<float>(c.in[4], weights.shape);
  std::vector<double> scores = read<double>(c.in[3], weights.shape);
  // In fp32, a large bias swallows the score.
  for (size_t i = 0; i < scores.size(); ++i)
    scores[i] = static_cast<float>(scores[i] + (keep[i] != 0 ? weights.numbers[i] * scale : fill));
  softmax(scores, Lines(weights.shape, std::ssize(batch) + 1));
  const bool zero_nan = c.integer("zero_nan") != 0;
  for (size_t i = 0; i < scores.size(); ++i)
    weights.numbers[i] = zero_nan && std::isnan(scores[i]) ? 0 : static_cast<float>(scores[i]);
  c.give(product(weights, matrices<float>(c.in[2]), batch).numbers);
}

}  // namespace

const Ops& matrix_ops() {
  static const Ops& ops = *new Ops{{"matmul", matmul},
                                   {"widening_matmul", matmul},
                                   {"conv", conv},
                                   {"widening_conv", conv},
                                   {"attention", attention}};
  return ops;
}

}  // namespace graft::simnpu
