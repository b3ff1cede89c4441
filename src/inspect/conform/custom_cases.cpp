// Checks the kernel of a custom op against its decomposition.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "inspect/conform/cases.h"
#include "inspect/conform/oracle.h"
#include "inspect/conform/trial.h"
#include "ops/custom.h"

namespace graft::conform {
namespace {

/// Of the largest value. A kernel may use other algebra, so no bound follows from the rounding.
constexpr double tolerance = 1e-4, tolerance_of_halves = 2e-2;

/// For s0 to s3: a ragged tail, one element, and rows that are longer than a group.
const std::vector<Ints> custom_sizes = {
    {5, 37, 3, 6}, {1, 1, 1, 1}, {3, 1031, 2, 4}, {130, 64, 2, 3}};

void compare_closely(const Tensor& result, const Tensor& expected, const std::string& name) {
  const std::vector<double> got = elements<double>(result), wanted = elements<double>(expected);
  double largest = 0;
  for (const double x : wanted)
    largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  const double bound = !is_float(result.dtype()) ? 0
                       : is_half(result.dtype()) ? largest * tolerance_of_halves
                                                 : largest * tolerance;
  for (size_t i = 0; i < got.size(); ++i)
    if (got[i] != wanted[i] && !(std::abs(got[i] - wanted[i]) <= bound) &&
        !(std::isnan(got[i]) && std::isnan(wanted[i])))
      throw failure("{}{} is {}, but the decomposition gives {}", name,
                    unflatten(static_cast<int64_t>(i), shape_of(result.shape())), got[i],
                    wanted[i]);
}

}  // namespace

Verdict check_custom(const std::string& name, const Provider& provider, KernelCache& cache) {
  const std::shared_ptr<const Custom> op = CustomCall{name}.definition();
  if (!op->decomposition) return unsupported("it has no decomposition to be checked against");
  std::vector<double> settings;
  std::vector<std::string> operands, results;
  for (Custom::Example example : op->examples) {
    std::ranges::replace(example.axes, "...", "s0");
    operands.push_back(sformat("{}[{}]", example.dtype, join(example.axes, ",")));
  }
  for (const Custom::Setting& setting : op->settings) settings.push_back(setting.fallback);
  while (results.size() < op->results.size()) results.push_back(sformat("%y{}", results.size()));
  const std::string expression = sformat(R"({} = custom({}, name="{}", settings="{}"))",
                                         join(results), join(operands), name, join(settings, " "));
  std::optional<Trial> trial;
  for (const Ints& sizes : custom_sizes) {
    const Sample sample({expression, DType::f32, sizes});
    try {
      if (!trial || !trial->admits(sizes)) {
        trial.emplace(provider, sample.offered(true));
        if (!trial->refusal().empty()) return unsupported(trial->refusal());
        trial->prepare(cache);
      }
      const Tensors outputs = trial->run(sample.inputs(), sizes).outputs;
      const Tensors expected = reference_results(sample.primitives, sample.operands);
      for (size_t i = 0; i < outputs.size(); ++i)
        compare_closely(outputs[i], expected[i], op->results[i]);
    } catch (const Error& error) {
      return {Verdict::Result::failed, sformat("{}\n{}", sample.str(), error.what())};
    }
  }
  return {};
}

Cases custom_cases(const ProviderName& provider, const std::vector<std::string>& names) {
  Cases cases;
  for (const std::string& name : names)
    cases.push_back({sformat("{}/custom/{}", provider.name, name), [=](Bench& bench) {
                       load_custom_ops(bench.settings);
                       return check_custom(name, *bench.device->providers()[provider.index],
                                           bench.cache);
                     }});
  return cases;
}

}  // namespace graft::conform
