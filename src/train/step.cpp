#include "train/step.h"

#include <algorithm>

#include "base/error.h"
#include "ops/elementwise.h"
#include "ops/marks.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "transform/differentiate.h"

namespace graft {
namespace {

using Learner = Syllabus::Learner;

constexpr int64_t number_count = sizeof(StepNumbers<double>) / sizeof(double);

StepNumbers<Value> unpacked(Value numbers, DType dtype) {
  const auto at = [&](int64_t i) { return cast(reshape(slice(numbers, 0, i, 1), {}), dtype); };
  return {{at(0), at(1), at(2)}, at(3), at(4), at(5)};
}

void come_from(Graph& graph, std::string op, std::string name) {
  graph.origins = {std::make_shared<const Origin>(Origin{std::move(op), std::move(name), true})};
}

class Forward : public Model {
 public:
  explicit Forward(const Syllabus& syllabus) : syllabus_(syllabus) {
    name = syllabus.network->name;
    inputs = syllabus.network->inputs;
    inputs.insert(inputs.end(), syllabus.state.begin(), syllabus.state.end());
  }

  std::optional<Pause> translate(Graph& graph, State given) const override {
    Values all;
    for (const auto& [variable, item] : given.variables) all.push_back(std::get<Value>(item));
    const auto state = all.begin() + std::ssize(syllabus_.network->inputs);
    const auto rest = state + std::ssize(syllabus_.state);
    build(graph, {all.begin(), state}, {state, rest}, {rest, all.end()});
    graph.origins = {};
    return std::nullopt;
  }
  void check_unchanged() const override {}

 protected:
  virtual void build(Graph& graph, const Values& batch, const Values& state,
                     const Values& /*rest*/) const {
    Network::Pass pass = pass_over(graph, state);
    for (const Value output : syllabus_.network->apply(graph, batch, pass))
      graph.outputs.push_back({std::to_string(graph.outputs.size()), output});
  }

  /// A frozen weight is a constant, which is packed once.
  Network::Pass pass_over(Graph& graph, const Values& state) const {
    const std::vector<Network::Weight>& weights = syllabus_.network->weights;
    Network::Pass pass{Values(weights.size()), Values(weights.size())};
    for (const auto* learners : {&syllabus_.parameters, &syllabus_.statistics})
      for (const Learner& each : *learners)
        pass.weights[each.weight] = cast(state[each.value], weights[each.weight].first.dtype());
    for (size_t i = 0; i < weights.size(); ++i)
      if (!pass.weights[i]) pass.weights[i] = graph.constant(weights[i].first);
    return pass;
  }

  const Syllabus& syllabus_;
};

class Evaluation : public Forward {
 public:
  explicit Evaluation(const Syllabus& syllabus) : Forward(syllabus) {
    inputs.push_back({.name = "the labels", .ranked = false});
  }

 protected:
  void build(Graph& graph, const Values& batch, const Values& state,
             const Values& rest) const override {
    Network::Pass pass = pass_over(graph, state);
    const Values results = syllabus_.network->apply(graph, batch, pass);
    graph.outputs = {{"the loss", loss_of(results, rest[0])}, {"the output", results[0]}};
  }

  Value loss_of(const Values& results, Value labels) const {
    come_from(labels.graph(), "Loss", "loss");
    const Value loss = syllabus_.loss.compute(results, labels);
    if (!is_float(loss.dtype()) || !labels.graph().symbols().equal(loss.type().count(), 1))
      throw bad_input("the loss must be one float, and is {}", loss.type()).remedy("take its mean");
    return cast(reshape(loss, {}), std::max(loss.dtype(), DType::f32));
  }
};

class TrainingStep : public Evaluation {
 public:
  TrainingStep(const Syllabus& syllabus, bool updates) : Evaluation(syllabus), updates_(updates) {
    inputs.push_back({.name = "the rates", .dtype = syllabus.real, .shape = {{number_count}}});
    inputs.push_back({.name = "the random key", .dtype = DType::u64});
  }

 private:
  void build(Graph& graph, const Values& batch, const Values& state,
             const Values& rest) const override {
    const Value labels = rest[0], numbers = rest[1];
    Network::Pass pass = pass_over(graph, state);
    pass.key = rest[2];
    for (const Learner& each : syllabus_.statistics)
      pass.statistics[each.weight] = state[each.value];
    const Values results = syllabus_.network->apply(graph, batch, pass);
    const Value loss = loss_of(results, labels);

    Values fresh = state;
    for (const Learner& each : syllabus_.statistics)
      fresh[each.value] = cast(pass.statistics[each.weight], state[each.value].dtype());
    const Values gradients = gradients_of(loss, state, numbers);
    const Value squares = squares_of(gradients, graph);
    for (size_t i = 0; i < gradients.size(); ++i)
      if (gradients[i]) learn(syllabus_.parameters[i], gradients[i], squares, numbers, fresh);

    graph.origins = {};
    const Size classes =
        syllabus_.loss.has_classes ? results[0].dim(class_axis(results[0].rank())) : 0;
    graph.outputs = {{"the loss", loss},
                     {"the gradients' squares", squares},
                     {"the classes", sizes(graph, {classes}, {})}};
    for (size_t i = 0; i < state.size(); ++i)
      graph.outputs.push_back({syllabus_.state[i].name, fresh[i], state[i]});
  }

  /// By parameter: the mean over the batches of this update so far, or null if none reaches it.
  Values gradients_of(Value loss, const Values& state, Value numbers) const {
    Values targets;
    for (const Learner& each : syllabus_.parameters) targets.push_back(state[each.value]);
    Values gradients = differentiate({loss}, {unpacked(numbers, loss.dtype()).scale}, targets);
    if (std::ranges::count(gradients, Value()) == std::ssize(gradients))
      throw bad_input("the loss depends on no parameter that is trained")
          .remedy("train others, or look for an op without a gradient, such as ArgMax or Round");
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!gradients[i]) continue;
      const Learner& parameter = syllabus_.parameters[i];
      come_from(loss.graph(), optimizer_op, syllabus_.weight_of(parameter).name);
      const StepNumbers<Value> given = unpacked(numbers, gradients[i].dtype());
      gradients[i] = gradients[i] * given.unscale;
      if (parameter.gradients)
        gradients[i] =
            gradients[i] + select(equal(given.is_first, 0), state[*parameter.gradients], 0);
    }
    return gradients;
  }

  Value squares_of(const Values& gradients, Graph& graph) const {
    Values sums;
    for (const Value g : gradients) {
      come_from(graph, optimizer_op, syllabus_.weight_of(syllabus_.parameters[sums.size()]).name);
      sums.push_back(reshape(
          g ? cast(sum_of_squares(g), syllabus_.real) : scalar(graph, syllabus_.real, 0), {1}));
    }
    come_from(graph, optimizer_op, "norm");
    return concat(sums, 0);
  }

  void learn(const Learner& parameter, Value gradient, Value squares, Value numbers,
             Values& state) const {
    come_from(gradient.graph(), optimizer_op, syllabus_.weight_of(parameter).name);
    if (!updates_) return void(state[parameter.gradients.value()] = gradient);
    const Training& training = syllabus_.training;
    gradient = apart(gradient);  // Fused with it, the update could not wait for the verdict.
    if (training.clip_norm) {
      constexpr double slack = 1e-6;  // As in PyTorch.
      const Value norm = sqrt(reshape(sum(squares, {0}), {}));
      gradient =
          gradient * cast(minimum(*training.clip_norm / (norm + slack), 1), gradient.dtype());
    }
    Values moments;
    for (const size_t i : parameter.moments) moments.push_back(state[i]);
    state[parameter.value] = update(training.optimizer, unpacked(numbers, gradient.dtype()).rates,
                                    state[parameter.value], gradient, moments);
    for (size_t i = 0; i < moments.size(); ++i) state[parameter.moments[i]] = moments[i];
  }

  const bool updates_;
};

}  // namespace

Tensor packed(const StepNumbers<double>& numbers, DType dtype) {
  const auto& [rates, scale, unscale, is_first] = numbers;
  return tensor_of(dtype, {number_count},
                   {rates.lr, rates.first_share, rates.second_share, scale, unscale, is_first});
}

std::unique_ptr<Model> step_model(const Syllabus& syllabus, bool updates) {
  return std::make_unique<TrainingStep>(syllabus, updates);
}

std::unique_ptr<Model> prediction_model(const Syllabus& syllabus) {
  return std::make_unique<Forward>(syllabus);
}

std::unique_ptr<Model> evaluation_model(const Syllabus& syllabus) {
  return std::make_unique<Evaluation>(syllabus);
}

}  // namespace graft
