// Fourier transforms, as matrix products, and the windows and filter banks that go with them.
// All are worked out in f64: in f32, the rounding of loud frequencies would drown quiet ones.
#include <cmath>
#include <numbers>

#include "import/onnx/ops/common.h"
#include "import/onnx/tensors.h"
#include "ops/contraction.h"

namespace graft::onnx {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;
/// A longer transform is factored, so that neither its time nor its matrix is quadratic.
constexpr int64_t longest_dense = 64;

struct Complex {
  Value re, im;  ///< A null `im` is zero.

  Complex each(const std::function<Value(Value)>& f) const { return {f(re), im ? f(im) : im}; }
};

/// `b` must have both parts.
Complex product_of(const Complex& a, const Complex& b, Value times(Value, Value)) {
  if (!a.im) return {times(a.re, b.re), times(a.re, b.im)};
  return {times(a.re, b.re) - times(a.im, b.im), times(a.re, b.im) + times(a.im, b.re)};
}

Value real_iota(Graph& graph, const Size& count) { return cast(iota(graph, count), DType::f64); }

/// Element [j, k] is the root of unity of this `order`, to the power j k.
Complex roots(Graph& graph, const Size& rows, const Size& columns, const Size& order, double sign) {
  const Value turn = size_value(graph, order);
  const Value powers = unsqueeze(iota(graph, rows), {1}) * iota(graph, columns) % turn;
  const Value angles = cast(powers, DType::f64) * (sign * full_turn) / cast(turn, DType::f64);
  // So the last bin of a real signal is exactly real, and its phase does not flip with rounding.
  return {cos(angles), select(equal(powers * 2, turn), 0, sin(angles))};
}

/// The largest factor up to the square root; 1 for a short length, which stays symbolic.
int64_t factor_of(Symbols& symbols, const Size& length) {
  if (symbols.less_equal(length, longest_dense)) return 1;
  const int64_t n = symbols.specialise(length);
  auto factor = static_cast<int64_t>(std::sqrt(n));
  while (n % factor != 0) --factor;
  return factor;
}

/// The first `bins` of the transform along the last axis, by Cooley and Tukey's factoring.
Complex fourier(const Complex& x, const Size& bins, double sign) {
  Graph& graph = x.re.graph();
  const Size length = x.re.dim(-1);
  const int64_t rows = factor_of(graph.symbols(), length);
  if (rows == 1) return product_of(x, roots(graph, length, bins, length, sign), matmul);

  const int64_t columns = graph.symbols().specialise(length) / rows;
  const Shape batch = dims(x.re, 0, x.re.rank() - 1);
  const auto flipped = [](Value v) { return swap_axes(v, -1, -2); };
  const Complex grid = x.each([&](Value v) { return reshape(v, joined(batch, {rows, columns})); });
  const Complex twisted = product_of(fourier(grid.each(flipped), rows, sign).each(flipped),
                                     roots(graph, rows, columns, rows * columns, sign),
                                     [](Value a, Value b) { return a * b; });
  const Size needed = ceil_div(bins, rows);
  return fourier(twisted, needed, sign).each([&](Value v) {
    return slice(reshape(flipped(v), joined(batch, {needed * rows})), -1, 0, bins);
  });
}

/// From a last axis of one part or two.
Complex parts_of(Value x) {
  check::floating(x.type());
  check::rank_at_least(x.type(), 2);
  const int64_t parts = x.graph().symbols().specialise(x.dim(-1));
  if (parts != 1 && parts != 2)
    throw bad_input("the last axis of {} must hold a real part, and may hold an imaginary one",
                    x.type());
  const auto part = [&](int64_t i) { return cast(squeeze(slice(x, -1, i, 1), {-1}), DType::f64); };
  return {part(0), parts == 2 ? part(1) : Value()};
}

Value tensor_from(const Complex& x, DType dtype) {
  const Complex parts = x.each([&](Value v) { return unsqueeze(cast(v, dtype), {-1}); });
  return parts.im ? concat({parts.re, parts.im}, -1) : parts.re;
}

Size bin_count(const Size& length, bool one_sided) {
  return one_sided ? floor_div(length, 2) + 1 : length;
}

Value discrete_fourier(Call& c) {
  Complex x = parts_of(c[0]);
  const int64_t asked = c.has(2)         ? c.symbols().specialise(c.size(2))
                        : c.opset() < 20 ? c.integer("axis", 1)
                                         : -2;
  const int axis = normal_axis(asked, c[0].rank());
  if (axis == x.re.rank()) throw bad_input("the last axis holds no signal, but its parts");
  const auto flipped = [&](Value v) { return swap_axes(v, axis, -1); };
  const auto fitted = [&](const Size& length) {
    x = x.each([&](Value v) { return with_length(v, -1, length, 0); });
  };
  x = x.each(flipped);

  const bool inverse = c.flag("inverse"), one_sided = c.flag("onesided");
  const Size given = x.re.dim(-1);
  const Size length = c.has(1) ? c.size(1) : inverse && one_sided ? (given - 1) * 2 : given;
  if (c.symbols().less(length, 1)) throw bad_input("its length must be positive, not {}", length);
  if (!inverse) {
    fitted(length);
    return tensor_from(fourier(x, bin_count(length, one_sided), -1).each(flipped), c[0].dtype());
  }

  const Value n = size_value(c.graph(), length, DType::f64);
  if (one_sided) {
    // A bin's missing mirror image adds as much to the real part as the bin itself does.
    fitted(bin_count(length, true));
    const Value bin = real_iota(c.graph(), x.re.dim(-1));
    x = x.each([&](Value v) { return select(equal(bin, 0) | equal(bin * 2, n), v, v * 2); });
  }
  fitted(length);
  Complex y = fourier(x, length, 1).each([&](Value v) { return flipped(v / n); });
  if (one_sided) y.im = {};
  return tensor_from(y, c[0].dtype());
}

Value short_time_fourier(Call& c) {
  const Complex signal = parts_of(c[0].rank() == 2 ? unsqueeze(c[0], {2}) : c[0]);
  const Value window = c.has(2) ? cast(c[2], DType::f64) : Value();
  if (window && window.rank() != 1)
    throw bad_input("its window must be a list, not {}", c[2].type());
  const int64_t step = c.symbols().specialise(c.size(1));
  const int64_t length = c.symbols().specialise(c.has(3) ? c.size(3)
                                                : window ? window.dim(0)
                                                         : signal.re.dim(-1));
  const Complex frames = signal.each([&](Value v) {
    v = windows(v, {length}, {step}, {1});
    return window ? v * reshape(window, {length}) : v;
  });
  return tensor_from(fourier(frames, bin_count(length, c.flag("onesided", true)), -1),
                     c[0].dtype());
}

DType output_type(Call& c) { return dtype_of(c.integer("output_datatype", 1)); }

Value cosine_window(Call& c, double constant, double first, double second) {
  const Size length = c.size(0);
  const Size period = c.flag("periodic", true) ? length : length - 1;
  const Value angle =
      real_iota(c.graph(), length) * full_turn / size_value(c.graph(), period, DType::f64);
  return cast(constant - first * cos(angle) + second * cos(2 * angle), output_type(c));
}

Value hamming_window(Call& c) {
  if (c.opset() < 29) return cosine_window(c, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(c, c.real("alpha", 0.54F), c.real("beta", 0.46F), 0);
}

/// Triangles whose corners lie on whole bins, evenly spaced in mels.
Value mel_weights(Call& c) {
  const Size bands = c.size(0), length = c.size(1);
  const auto real = [&](size_t input) { return cast(c.scalar(input), DType::f64); };
  const Value low = log_one_plus(real(3) / 700), high = log_one_plus(real(4) / 700);
  const Value mels = low + real_iota(c.graph(), bands + 2) * ((high - low) / (real(0) + 2));
  const Value corners = floor((real(1) + 1) * (700 * exp_minus_one(mels)) / real(2));
  const auto corner = [&](int64_t which) { return slice(corners, 0, which, bands); };
  const Value bin = unsqueeze(real_iota(c.graph(), bin_count(length, true)), {1});
  const Value foot = select(less(bin, corner(1)), corner(0), corner(2));
  const Value slope = maximum(1 - abs(bin - corner(1)) / abs(foot - corner(1)), 0);
  return cast(select(equal(bin, corner(1)), 1, slope), output_type(c));
}

constexpr Translator table[] = {
    {"BlackmanWindow", [](Call& c) { return cosine_window(c, 0.42, 0.5, 0.08); }},
    {"DFT", discrete_fourier},
    {"HammingWindow", hamming_window},
    {"HannWindow", [](Call& c) { return cosine_window(c, 0.5, 0.5, 0); }},
    {"MelWeightMatrix", mel_weights},
    {"STFT", short_time_fourier},
};

}  // namespace

Translators signal_ops() { return table; }

}  // namespace graft::onnx
