#include "inspect/diff.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "runtime/debug/excerpt.h"
#include "runtime/debug/survey.h"
#include "runtime/inputs.h"
#include "runtime/open.h"

namespace graft {
namespace {

/// Outputs that are nearer than this need no explanation.
constexpr double usual_drift = 1e-3, drift_of_halves = 0.1;

/// One tie that goes the other way changes an integer wholly, so those count only if many differ.
double worst_error(const Tensors& actual, const Tensors& expected) {
  double worst = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i].shape() != expected[i].shape()) continue;
    if (is_float(actual[i].dtype())) {
      worst = std::max(worst, relative_error(actual[i], expected[i]));
      continue;
    }
    const Ints a = integers(actual[i]), b = integers(expected[i]);
    const int64_t others = std::transform_reduce(a.begin(), a.end(), b.begin(), int64_t{0},
                                                 std::plus(), std::not_equal_to());
    if (4 * others > std::ssize(a)) worst = std::max(worst, 1.0);
  }
  return worst;
}

bool computes_in_halves(const Runner& runner) {
  return std::ranges::any_of(runner.stages(), [](const auto& each) {
    return each->program && std::ranges::any_of(each->program->graph.nodes(), [](const Node& node) {
             return is_half(node.type().dtype);
           });
  });
}

/// Whether the model is so ill-conditioned that rounding explains its outputs. That can be told
/// only if it is one graph.
bool is_rounding(const Runner& runner, const NamedTensors& inputs, const Tensors& outputs) {
  const auto stages = runner.stages();
  if (stages.size() > 1 || !stages[0]->source) return false;
  const Graph& source = *stages[0]->source;
  Values results;
  for (const Output& output : source.outputs) results.push_back(output.value);
  const Model& model = runner.model();
  return !runner.workshop().inspector->oracle().judge(
      excerpt(source.inputs(), results, source.symbols().hints()),
      checked_inputs(model.inputs, inputs, &model), outputs);
}

}  // namespace

double relative_error(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return HUGE_VAL;
  const std::vector<double> a = elements<double>(actual), b = elements<double>(expected);
  double worst = 0;
  for (size_t i = 0; i < a.size(); ++i) worst = std::max(worst, distance(a[i], b[i]));
  const double largest = Survey(expected).largest();
  return largest > 0 ? worst / largest : worst;
}

NamedTensors read_only(const NamedTensors& inputs) {
  NamedTensors views;
  for (const auto& [name, x] : inputs) views[name] = Tensor(x.dtype(), x.shape(), x.data());
  return views;
}

Diff::Diff(std::string path, const Settings& settings)
    : path_(std::move(path)), settings_(settings), runner_(open(settings)) {}

std::unique_ptr<Runner> Diff::open(const Settings& settings) const {
  return std::make_unique<Runner>(open_model(ModelFile::open(path_), settings_), settings);
}

std::vector<double> Diff::compare(const NamedTensors& inputs) {
  const NamedTensors borrowed = read_only(inputs);
  const Tensors actual = runner_->run(borrowed);
  const Tensors expected = open(plain_settings(settings_, settings_.debugging.diff))->run(borrowed);
  const double worst = worst_error(actual, expected);
  if (worst > (computes_in_halves(*runner_) ? drift_of_halves : usual_drift) &&
      !is_rounding(*runner_, borrowed, actual)) {
    bisect(borrowed, expected, worst);
    const std::string news =
        sformat("each kernel is right, but the outputs are off by {:.2g} of their largest", worst);
    if (worst > drift_of_halves && std::isfinite(worst) && runner_->stages().size() == 1)
      throw failure("{}, which rounding does not explain", news).remedy("--against ref").at(path_);
    if (worst > drift_of_halves)
      warn(news + ": the model may draw random numbers, or branch on a tie");
  }
  if (std::isinf(worst))
    throw failure(
        "each kernel is right, but the outputs have NaNs or infinities in other places "
        "than on '{}'",
        settings_.debugging.diff)
        .remedy("--set check_overflow=on, to see where they start")
        .at(path_);
  std::vector<double> errors;
  for (size_t i = 0; i < actual.size(); ++i)
    errors.push_back(relative_error(actual[i], expected[i]));
  return errors;
}

void Diff::bisect(const NamedTensors& inputs, const Tensors& expected, double error) const {
  const std::vector<Switch>& all = all_switches();
  const auto is_still_wrong = [&](size_t count) {
    Settings fewer = settings_;
    fewer.debugging = {};
    fewer.fallback = fewer.fallback == "warn" ? "allow" : fewer.fallback;
    for (const Switch& each : std::span(all).first(count))
      fewer.switches.emplace_back(each.name, "off");
    return !(10 * worst_error(open(fewer)->run(inputs), expected) < std::min(error, 1.0));
  };
  if (is_still_wrong(all.size()) || !is_still_wrong(0)) return;
  size_t wrong = 0;
  for (size_t right = all.size(); right - wrong > 1;) {
    const size_t middle = (wrong + right) / 2;
    (is_still_wrong(middle) ? wrong : right) = middle;
  }
  const Switch& culprit = all[wrong];
  throw failure(
      "'{}' is to blame: with it the outputs are off by {:.2g} of their largest, and "
      "without it by under a tenth of that",
      culprit.name, error)
      .remedy(sformat("switches={}=off", culprit.name))
      .at(path_);
}

}  // namespace graft
