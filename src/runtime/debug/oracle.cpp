#include "runtime/debug/oracle.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/hash.h"
#include "runtime/debug/excerpt.h"
#include "runtime/debug/survey.h"
#include "runtime/executor.h"

namespace graft {
namespace {

constexpr size_t most_programs = 1024;
constexpr int noise_pairs = 3;
/// On the furthest that the noise took an element. It may have been lucky.
constexpr double noise_margin = 8;

struct Rounding {
  double tolerance;  ///< Relative. It leaves room for long sums, and for fast functions.
  double noise;
  double least;  ///< Anything smaller may be lost.
};

Rounding rounding_of(DType dtype) {
  if (dtype == DType::f16) return {4e-3, 1e-3, 0x1p-23};
  if (dtype == DType::bf16) return {3e-2, 8e-3, 0x1p-125};
  return dtype == DType::f32 ? Rounding{1e-4, 1e-5, 0x1p-125} : Rounding{1e-11, 1e-12, 0x1p-1021};
}

Rounding coarsest_in(const Graph& graph, DType narrowest) {
  Rounding all = rounding_of(narrowest);
  for (const Node& node : graph.nodes())
    if (is_float(node.type().dtype)) {
      const Rounding own = rounding_of(node.type().dtype);
      all = {std::max(all.tolerance, own.tolerance), std::max(all.noise, own.noise),
             std::max(all.least, own.least)};
    }
  return all;
}

/// Of those that are not 0. Where the `expected` number may be a mask's, they do not count.
double median_size(const std::vector<double>& numbers, const std::vector<double>& expected) {
  std::vector<double> sizes;
  for (size_t i = 0; i < numbers.size(); i += numbers.size() / 4093 + 1)
    if (const double size = std::abs(numbers[i]); size > 0 && size < 1e30 && expected[i] > -1e3)
      sizes.push_back(size);
  if (sizes.empty()) return 0;
  std::ranges::nth_element(sizes, sizes.begin() + std::ssize(sizes) / 2);
  return sizes[sizes.size() / 2];
}

/// In [-1, 1).
double draw(uint64_t seed, uint64_t key) {
  return std::ldexp(static_cast<double>(hash_mix(hash_mix(seed, key), 0) >> 11), -52) - 1;
}

/// Equal elements stay equal: a gradient finds a maximum by comparing with it.
Tensor jittered(const Tensor& tensor, uint64_t seed, double noise) {
  if (!is_float(tensor.dtype())) return tensor;
  std::vector<double> numbers = elements<double>(tensor);
  const double greatest = FloatFormat(tensor.dtype()).greatest;
  for (double& x : numbers)
    if (std::isfinite(x))
      x = std::clamp(x * (1 + noise * draw(seed, std::bit_cast<uint64_t>(x))), -greatest, greatest);
  return tensor_of(tensor.dtype(), tensor.shape(), numbers);
}

std::optional<Mismatch> compare(const Tensor& actual, const Tensor& expected,
                                const std::vector<double>& spread, const Rounding& rounding,
                                const Leniency& leniency) {
  if (actual.dtype() == expected.dtype() && bytes_of(actual) == bytes_of(expected)) return {};
  const std::vector<double> a = elements<double>(actual), b = elements<double>(expected);
  const bool is_real = is_float(actual.dtype());
  // Doubles cannot tell all integers apart.
  const std::vector<Wide> whole_a = is_real ? std::vector<Wide>() : elements<Wide>(actual);
  const std::vector<Wide> whole_b = is_real ? std::vector<Wide>() : elements<Wide>(expected);
  const double usual = median_size(b, b);
  const double usual_spread = is_real && 2 * std::ranges::count(spread, 0) < std::ssize(spread)
                                  ? median_size(spread, b)
                                  : 0;
  const double greatest = is_real ? FloatFormat(actual.dtype()).greatest : HUGE_VAL;

  Mismatch found{.total = actual.count()};
  double worst = 0;
  size_t place = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const bool overflows = std::isfinite(b[i]) && std::abs(b[i]) > greatest;
    if (leniency.ignores_non_finite && (overflows || !std::isfinite(a[i] - b[i]))) continue;
    const double off =
        is_real ? distance(a[i], b[i]) : std::abs(static_cast<double>(whole_a[i] - whole_b[i]));
    double allowed = spread.empty() ? 0 : noise_margin * std::max(spread[i], usual_spread);
    if (is_real && std::isfinite(b[i]))
      allowed += leniency.factor * rounding.tolerance * (std::abs(b[i]) + usual) + rounding.least;
    if (off <= allowed) continue;
    ++found.count;
    if (off - allowed <= worst) continue;
    worst = off - allowed, place = i;
    found.is_overflow = std::abs(a[i]) >= greatest && std::isfinite(b[i]) &&
                        std::abs(b[i]) > greatest * (1 - rounding.tolerance);
  }
  if (found.count == 0) return {};
  found.actual = a[place], found.expected = b[place];
  found.index = evaluate(unflatten(static_cast<int64_t>(place), shape_of(actual.shape())));
  return found;
}

}  // namespace

Tensors run_once(const std::shared_ptr<const Program>& program, const Tensors& inputs) {
  return execute(Binding(program, {}), inputs).outputs;
}

Settings plain_settings(Settings settings, const std::string& device) {
  if (device != settings.device) settings.overflow = "auto", settings.memory_limit.reset();
  settings.device = device;
  settings.precision = "keep", settings.provider = "auto", settings.fallback = "allow";
  settings.math = "fast", settings.order = "model";
  settings.modify_mixlist = settings.customize_dtypes = settings.fusion_switch_file = "";
  settings.precision_ops = settings.host_ops = settings.preprocess = {};
  settings.switches = settings.math_ops = settings.provider_ops = {};
  settings.aipp = "";
  settings.debugging = {};
  settings.optimization = 0;
  return settings;
}

std::string Mismatch::told(const std::string& reference) const {
  return sformat("{:.6g} at {}, where '{}' gives {:.6g} ({} of {} elements are off)", actual, index,
                 reference, expected, count, total);
}

Oracle::Oracle(const Settings& settings, const std::string& device)
    : compiler_(plain_settings(settings, device)) {
  compiler_.tuning.emplace();
}

Tensors Oracle::run(const Graph& graph, const Tensors& inputs) {
  uint64_t key = 0;
  for (const Value input : graph.inputs()) key = hash_mix(key, fingerprint(input));
  for (const Output& output : graph.outputs) key = hash_mix(key, fingerprint(output.value));
  const bool has_weights = std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return node.is(leaf::constant) && constant_of(node)->count() > small_count;
  });
  std::unique_lock lock(compiler_.mutex);
  if (programs_.size() > most_programs) programs_.clear();
  std::shared_ptr<const Program> program = has_weights ? nullptr : programs_[key];
  if (!program) program = compiler_.compile(graph);
  if (!has_weights) programs_[key] = program;
  lock.unlock();
  return run_once(program, inputs);
}

Tensors Oracle::all_values(const Graph& graph, const Tensors& inputs) {
  const Tensors computed = run(widened(with_all_outputs(graph)), inputs);
  Tensors all;
  auto next = computed.begin();
  auto input = inputs.begin();
  for (const Node& node : graph.nodes())
    for (const Value result : node.results())
      all.push_back(node.is(leaf::input)      ? *input++
                    : node.is(leaf::constant) ? *constant_of(result)
                                              : *next++);
  return all;
}

std::vector<std::vector<double>> Oracle::spreads(const Graph& wide, const Tensors& inputs,
                                                 const Tensors& expected, double noise) {
  const Graph noisy = with_noise(wide);
  std::vector<std::vector<double>> all, exact;
  for (const Tensor& output : expected) {
    all.emplace_back(output.count());
    exact.push_back(elements<double>(output));
  }
  for (int trial = 0; trial < 2 * noise_pairs; ++trial) {
    // In opposite pairs, so that every tie is pushed both ways.
    const double push = trial % 2 == 0 ? noise : -noise;
    Tensors given;
    for (const Tensor& input : inputs) given.push_back(jittered(input, trial / 2, push));
    std::vector<double> factors(noisy.inputs().back().dim(0).constant());
    for (size_t i = 0; i < factors.size(); ++i) factors[i] = 1 + push * draw(trial / 2, i);
    given.push_back(tensor_of(DType::f64, {std::ssize(factors)}, factors));
    try {
      const Tensors results = run(noisy, given);
      for (size_t k = 0; k < all.size(); ++k) {
        const std::vector<double> strayed = elements<double>(results[k]);
        for (size_t i = 0; i < strayed.size(); ++i)
          all[k][i] = std::max(all[k][i], distance(strayed[i], exact[k][i]));
      }
    } catch (const Error&) {
      // The noise has pushed an index out of range.
    }
  }
  return all;
}

std::optional<Mismatch> Oracle::judge(const Graph& graph, const Tensors& inputs,
                                      const Tensors& actual, const Leniency& leniency) {
  const Graph wide = widened(graph);
  const Tensors expected = run(wide, inputs);
  const Rounding rounding = coarsest_in(graph, leniency.narrowest);
  std::vector<std::vector<double>> spread;
  for (size_t i = 0; i < actual.size(); ++i) {
    std::optional<Mismatch> found = compare(actual[i], expected[i], {}, rounding, leniency);
    if (found && !found->is_overflow) {
      if (spread.empty()) spread = spreads(wide, inputs, expected, rounding.noise);
      found = compare(actual[i], expected[i], spread[i], rounding, leniency);
    }
    if (found) return found;
  }
  return std::nullopt;
}

}  // namespace graft
