// The vector unit: pointwise ops, and those that work along an axis. Each op rounds its result.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops.h"

namespace graft::simnpu {
namespace {

template <class Number>
using Formula = Number (*)(Number a, Number b, Number c);

struct Pointwise {
  std::string_view name;
  Formula<double> real;
  Formula<int64_t> whole;  ///< It wraps around.

  template <class Number>
  Formula<Number> on() const {
    return std::get<Formula<Number>>(std::pair(real, whole));
  }
};

int64_t quotient(int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? -a : a / b; }

int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? power(base, exponent & 1) : 0;
  return exponent == 0 ? 1 : (exponent % 2 == 1 ? base : 1) * power(base * base, exponent / 2);
}

// clang-format off
#define AS(T, formula) [](T a, [[maybe_unused]] T b, [[maybe_unused]] T c) -> T { return formula; }
#define REAL(formula) AS(double, formula)
#define WHOLE(formula) AS(int64_t, formula)
#define BOTH(formula) REAL(formula), WHOLE(formula)

constexpr Pointwise table[] = {
    {"cast",        BOTH(a)},
    {"neg",         BOTH(-a)},
    {"abs",         REAL(std::abs(a)), WHOLE(a < 0 ? -a : a)},
    {"relu",        BOTH(a < 0 ? 0 : a)},
    {"sqrt",        REAL(std::sqrt(a))},
    {"exp",         REAL(std::exp(a))},
    {"log",         REAL(std::log(a))},
    {"erf",         REAL(std::erf(a))},
    {"tanh",        REAL(std::tanh(a))},
    {"sin",         REAL(std::sin(a))},
    {"cos",         REAL(std::cos(a))},
    {"floor",       REAL(std::floor(a))},
    {"ceil",        REAL(std::ceil(a))},
    {"round",       REAL(std::nearbyint(a))},
    {"add",         BOTH(a + b)},
    {"sub",         BOTH(a - b)},
    {"mul",         BOTH(a * b)},
    {"div",         REAL(a / b), WHOLE(quotient(a, b))},
    {"rem",         REAL(std::fmod(a, b)), WHOLE(a - b * quotient(a, b))},
    {"pow",         REAL(std::pow(a, b)), WHOLE(power(a, b))},
    {"atan2",       REAL(std::atan2(a, b))},
    {"maximum",     BOTH(a > b || std::isnan(a) ? a : b)},
    {"minimum",     BOTH(a < b || std::isnan(a) ? a : b)},
    {"and",         nullptr, WHOLE(a & b)},
    {"or",          nullptr, WHOLE(a | b)},
    {"xor",         nullptr, WHOLE(a ^ b)},
    {"shift_left",  nullptr, WHOLE(b < 0 || b > 63 ? 0 : a << b)},
    {"shift_right", nullptr, WHOLE(a >> (b < 0 || b > 63 ? 63 : b))},
    {"equal",       BOTH(a == b)},
    {"less",        BOTH(a < b)},
    {"less_equal",  BOTH(a <= b)},
    {"select",      BOTH(a != 0 ? b : c)},
};
// clang-format on

template <class Number>
Formula<Number> formula(std::string_view name) {
  if (name == "replace") return [](Number, Number b, Number) { return b; };
  return std::ranges::find(table, name, &Pointwise::name)->on<Number>();
}

/// `body` is given a zero of the type that the last operand is computed in.
template <class Body>
Op on_numbers(Body body) {
  return [body](const Call& c) { c.in.back().is_float() ? body(c, 0.0) : body(c, int64_t{0}); };
}

Op map_by(const Pointwise& row) {
  return on_numbers([&row]<class Number>(const Call& c, Number) {
    std::vector<std::vector<Number>> x;
    for (const Array& operand : c.in) x.push_back(read<Number>(operand, c.out.shape));
    const Formula<Number> apply = row.on<Number>();
    const std::vector<Number>&second = x[x.size() / 2], &third = x.back();
    for (size_t i = 0; i < x[0].size(); ++i) x[0][i] = apply(x[0][i], second[i], third[i]);
    c.give(x[0]);
  });
}

Op reduce_by(std::string_view name, double identity) {
  return on_numbers([=]<class Number>(const Call& c, Number) {
    c.give(std::vector(c.out.count(), identity));
    std::vector<Number> totals = read<Number>(c.out);
    const std::vector<Number> x = read<Number>(c.in[0]);
    const Formula<Number> combine = formula<Number>(name);
    walk(stretched(c.out.shape, c.in[0].shape),
         [&](int64_t i, int64_t total) { totals[total] = combine(totals[total], x[i], 0); });
    c.give(totals);
  });
}

/// One axis after another, as the greatest of a window is the greatest of its lines.
constexpr auto max_pool = []<class Number>(const Call& c, Number) {
  const Formula<Number> greater = formula<Number>("maximum");
  c.give(std::vector(1, -HUGE_VAL));
  const Number least = read<Number>({c.out.dtype, {1}, c.out.data})[0];
  std::vector<Number> x = read<Number>(c.in[0]);
  Ints shape = c.in[0].shape;
  for (size_t i = 0; i < c.list("kernel").size(); ++i) {
    const int64_t axis = std::ssize(shape) - std::ssize(c.list("kernel")) + static_cast<int64_t>(i);
    const int64_t taps = c.list("kernel")[i], stride = c.list("strides")[i];
    const int64_t dilation = c.list("dilations")[i], before = c.list("before")[i];
    const Lines from(shape, axis);
    shape[axis] = c.out.shape[axis];
    const Lines to(shape, axis);
    std::vector<Number> peaks(count_of(shape), least);
    for (int64_t line = 0; line < to.count; ++line)
      for (int64_t window = 0; window < to.length; ++window)
        for (int64_t tap = 0, at = window * stride - before; tap < taps; ++tap, at += dilation)
          if (Number& peak = peaks[to.at(line, window)]; at >= 0 && at < from.length)
            peak = greater(peak, x[from.at(line, at)], 0);
    x = std::move(peaks);
  }
  c.give(x);
};

constexpr auto scan = []<class Number>(const Call& c, Number) {
  const Lines lines(c.out.shape, c.integer("axis"));
  const Formula<Number> combine = formula<Number>(c.attributes.at("combine").text);
  std::vector<Number> x = read<Number>(c.in[0]);
  for (int64_t line = 0; line < lines.count; ++line)
    for (int64_t i = 1; i < lines.length; ++i)
      x[lines.at(line, i)] = combine(x[lines.at(line, i - 1)], x[lines.at(line, i)], 0);
  c.give(x);
};

constexpr auto sort = []<class Number>(const Call& c, Number) {
  const Lines lines(c.in[0].shape, c.integer("axis")), kept(c.out.shape, c.integer("axis"));
  const bool descends = c.integer("descending") != 0;
  const std::vector<Number> x = read<Number>(c.in[0]);
  Ints order(lines.length), result(c.out.count());
  for (int64_t line = 0; line < lines.count; ++line) {
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t i, int64_t j) {
      const Number a = x[lines.at(line, descends ? j : i)], b = x[lines.at(line, descends ? i : j)];
      return std::isnan(b) ? !std::isnan(a) : a < b;
    });
    for (int64_t i = 0; i < kept.length; ++i) result[kept.at(line, i)] = order[i];
  }
  c.give(result);
};

constexpr auto scatter = []<class Number>(const Call& c, Number) {
  const Lines lines(c.out.shape, c.integer("axis")), given(c.in[2].shape, c.integer("axis"));
  const Formula<Number> combine = formula<Number>(c.attributes.at("combine").text);
  const Ints picks = read<int64_t>(c.in[1], c.in[2].shape);
  const std::vector<Number> updates = read<Number>(c.in[2]);
  std::vector<Number> x = read<Number>(c.in[0]);
  for (int64_t line = 0; line < given.count; ++line)
    for (int64_t i = 0; i < given.length; ++i) {
      Number& number = x[lines.at(line, c.pick(picks[given.at(line, i)], lines.length))];
      number = combine(number, updates[given.at(line, i)], 0);
    }
  c.give(x);
};

}  // namespace

void softmax(std::vector<double>& numbers, const Lines& lines) {
  for (int64_t line = 0; line < lines.count; ++line) {
    auto x = [&, first = lines.at(line, 0)](int64_t i) -> double& {
      return numbers[first + i * lines.stride];
    };
    double peak = -HUGE_VAL, total = 0;
    for (int64_t i = 0; i < lines.length; ++i) peak = std::max(peak, x(i));
    for (int64_t i = 0; i < lines.length; ++i) total += x(i) = std::exp(x(i) - peak);
    for (int64_t i = 0; i < lines.length; ++i) x(i) /= total;
  }
}

const Ops& pointwise_ops() {
  static const Ops& ops = *[] {
    auto* all = new Ops;
    for (const Pointwise& row : table) all->emplace(row.name, map_by(row));
    return all;
  }();
  return ops;
}

const Ops& line_ops() {
  static const Ops& ops = *new Ops{
      {"reduce_sum", reduce_by("add", 0)},
      {"reduce_product", reduce_by("mul", 1)},
      {"reduce_max", reduce_by("maximum", -HUGE_VAL)},
      {"reduce_min", reduce_by("minimum", HUGE_VAL)},
      {"max_pool", on_numbers(max_pool)},
      {"scan", on_numbers(scan)},
      {"sort", on_numbers(sort)},
      {"scatter", on_numbers(scatter)},
      {"softmax",
       [](const Call& c) {
         std::vector<double> x = read<double>(c.in[0]);
         softmax(x, Lines(c.out.shape, c.integer("axis")));
         c.give(x);
       }},
  };
  return ops;
}

}  // namespace graft::simnpu
