#include "train/update.h"

#include "ops/elementwise.h"
#include "ops/marks.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "train/draft.h"

namespace graft {
namespace {

using Learner = Syllabus::Learner;

/// From sums over this rank's pieces, on the last axis, to those over the whole parameters.
Value over_all_pieces(const Division& division, Value sums) {
  if (!division.mesh.is_divided()) return sums;
  Ints counts(division.syllabus.parameters.size());  // Of several holders, the first.
  for (const size_t i : division.held())
    counts[i] = division.holders(i, {division.mesh.replica}).self == 0 ? 1 : 0;
  const Value is_counted =
      sums.graph().constant(tensor_of_integers(DType::boolean, {std::ssize(counts)}, counts));
  return all_reduce(select(is_counted, sums, 0), division.mesh.copy_group());
}

}  // namespace

Value squares_of(const Division& division, Graph& graph, const Values& tensors) {
  const Syllabus& syllabus = division.syllabus;
  Values sums;
  for (const Value x : tensors) {
    come_from(graph, optimizer_op, syllabus.weight_of(syllabus.parameters[sums.size()]).name);
    sums.push_back(
        reshape(x ? cast(sum_of_squares(x), syllabus.real) : scalar(graph, syllabus.real, 0), {1}));
  }
  come_from(graph, optimizer_op, "norm");
  return concat(sums, 0);
}

void update(const Division& division, const Values& gradients, Value squares,
            const std::function<Rates<Value>(DType)>& rates, Values& state) {
  const Syllabus& syllabus = division.syllabus;
  const Training& training = syllabus.training;
  Graph& graph = squares.graph();
  Value clipping;
  if (training.clip_norm) {
    constexpr double slack = 1e-6;  // As in PyTorch.
    const Value norm = sqrt(reshape(sum(over_all_pieces(division, squares), {0}), {}));
    clipping = minimum(*training.clip_norm / (norm + slack), 1);
  }
  // Gives the direction, from the state as `seen` shows it. The new moments go into `fresh`.
  const auto steer = [&](size_t i, Value (*seen)(Value), Values& fresh) {
    const Learner& parameter = syllabus.parameters[i];
    come_from(graph, optimizer_op, syllabus.weight_of(parameter).name);
    // Fused with its gradient, the update could not wait for the verdict.
    Value gradient = seen(apart(gradients[i]));
    if (clipping) gradient = gradient * cast(clipping, gradient.dtype());
    Values moments;
    for (const size_t moment : parameter.moments) moments.push_back(seen(state[moment]));
    const Value result = direction(training.optimizer, rates(gradient.dtype()),
                                   seen(state[parameter.value]), gradient, moments);
    for (size_t j = 0; j < moments.size(); ++j) fresh[parameter.moments[j]] = moments[j];
    return result;
  };

  Value trust;
  if (training.optimizer.kind == Optimizer::Kind::lamb) {
    // The directions are worked out twice, on copies the first time, rather than stored.
    Values values(gradients.size()), directions(gradients.size()), unused = state;
    for (size_t i = 0; i < gradients.size(); ++i)
      if (gradients[i]) {
        values[i] = state[syllabus.parameters[i].value];
        directions[i] = steer(
            i, [](Value x) { return apply_op(op::copy, {x}); }, unused);
      }
    const Values rows = {unsqueeze(squares_of(division, graph, values), {0}),
                         unsqueeze(squares_of(division, graph, directions), {0})};
    const Value both = over_all_pieces(division, concat(rows, 0));
    trust = trust_ratio(slice(both, 0, 0, 1), slice(both, 0, 1, 1));
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i]) continue;
    const Value step = steer(
        i, [](Value x) { return x; }, state);
    Value rate = rates(step.dtype()).lr;
    if (trust)
      rate = rate * cast(reshape(slice(trust, 1, static_cast<int64_t>(i), 1), {}), step.dtype());
    Value& value = state[syllabus.parameters[i].value];
    value = value - step * rate;
  }
}

}  // namespace graft
