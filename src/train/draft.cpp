#include "train/draft.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft {
namespace {

using Learner = Syllabus::Learner;

constexpr std::array last_inputs = {"the random key", "the first sample", "the count of samples"};

Value loss_of(const Loss& named, const Values& results, Value labels) {
  come_from(labels.graph(), "Loss", "loss");
  const Value loss = named.compute(results, labels);
  if (!is_float(loss.dtype()) || !labels.graph().symbols().equal(loss.type().count(), 1))
    throw bad_input("the loss must be one float, and is {}", loss.type()).remedy("take its mean");
  return cast(reshape(loss, {}), std::max(loss.dtype(), DType::f32));
}

void check_checkpoints(const std::vector<std::string>& patterns, const Graph& graph) {
  if (patterns.empty()) return;
  const std::vector<int> uses = count_uses(graph);
  std::vector<std::string> names;
  for (const Node& node : graph.nodes())
    for (const auto& origin : node.origins)
      if (is_used(node, uses) && (names.empty() || names.back() != origin->name))
        names.push_back(origin->name);
  for (const std::string& pattern : patterns)
    if (std::ranges::none_of(
            names, [&](const std::string& name) { return matches_pattern(name, pattern); }))
      throw bad_input("no node that is computed matches the checkpoint '{}'", pattern)
          .remedy(nearest(pattern, names).empty() ? "a name from explain()"
                                                  : suggest(pattern, names));
}

}  // namespace

void come_from(Graph& graph, std::string op, std::string name, int64_t pass) {
  graph.origins = {
      std::make_shared<const Origin>(Origin{std::move(op), std::move(name), true, pass})};
}

std::vector<bool> placed_weights(const Syllabus& syllabus, const Mesh& mesh) {
  std::vector<bool> is_placed;
  for (const Network::Weight& weight : syllabus.network->weights)
    is_placed.push_back(weight.role == WeightRole::parameter && mesh.cuts_model());
  for (const Learner& each : syllabus.parameters) is_placed[each.weight] = true;
  return is_placed;
}

Homes homes_in(const Graph& draft, const std::vector<bool>& is_placed, const Ints& homes) {
  Homes all;
  for (size_t i = 0; i < homes.size(); ++i) all.push_back(is_placed[i] ? homes[i] : Homes::neither);
  all.resize(draft.inputs().size() - last_inputs.size(), Homes::batch);
  all.resize(draft.inputs().size(), Homes::neither);
  return all;
}

Graph draft(const Syllabus& syllabus, const Mesh& mesh, Purpose purpose, const Types& batch,
            std::shared_ptr<Symbols> symbols) {
  const Network& network = *syllabus.network;
  const size_t count = network.weights.size();
  Types types;
  for (const Network::Weight& weight : network.weights) types.push_back(type_of(weight.first));
  std::vector<bool> varies = placed_weights(syllabus, mesh);
  for (const auto* learners : {&syllabus.parameters, &syllabus.statistics})
    for (const Learner& each : *learners) {
      types[each.weight].dtype = syllabus.state[each.value].dtype;
      varies[each.weight] = true;
    }

  Graph graph(std::move(symbols));
  // The user's names might be any of ours.
  for (size_t i = 0; i < count; ++i)
    graph.input(sformat("the weight '{}'", network.weights[i].name), types[i]);
  Values given;
  for (const Type& type : batch)
    given.push_back(graph.input(sformat("input {}", given.size()), type));
  for (const char* name : last_inputs) graph.input(name, {DType::u64});
  const Values leaves = graph.inputs();

  Network::Pass pass{.statistics = Values(count)};
  for (size_t i = 0; i < count; ++i) {
    const Tensor& first = network.weights[i].first;
    pass.weights.push_back(varies[i] ? cast(leaves[i], first.dtype()) : graph.constant(first));
  }
  const bool learns = purpose == Purpose::train && learns_statistics(mesh.strategy);
  if (purpose == Purpose::train) pass.key = leaves[count + batch.size()];
  if (mesh.strategy.sync_batch_norm)
    pass.replicas = mesh.among(mesh.replicas(mesh.team), {mesh.stage}, {mesh.part});
  for (const Learner& each : syllabus.statistics)
    if (learns) pass.statistics[each.weight] = leaves[each.weight];

  Values results =
      network.apply(graph, {given.begin(), given.begin() + std::ssize(network.inputs)}, pass);
  if (purpose != Purpose::predict)
    results = {loss_of(syllabus.loss, results, given.back()), results[0]};
  if (purpose == Purpose::train)
    results[1] = sizes(
        graph, {syllabus.loss.has_classes ? results[1].dim(class_axis(results[1].rank())) : 0}, {});
  for (const Learner& each : syllabus.statistics)
    if (learns) results.push_back(cast(pass.statistics[each.weight], types[each.weight].dtype));
  for (const Value result : results) graph.outputs.push_back({"", result});
  if (purpose == Purpose::train) check_checkpoints(syllabus.training.recompute_at, graph);
  graph.origins = {};
  return graph;
}

}  // namespace graft
