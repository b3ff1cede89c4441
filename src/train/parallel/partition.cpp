// Deciding how a network is cut up.
#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "compile/work.h"
#include "train/draft.h"
#include "train/parallel/division.h"
#include "transform/parallel/tensor.h"

namespace graft {
namespace {

double cost_of(const Node& node) {
  constexpr double flops_per_byte = 4;  // Most passes over memory are fused away.
  if (node.op->is_mark || node.is(Op::Kind::movement) ||
      (node.is(Op::Kind::composite) && node.op->decompose == nullptr))
    return 0;
  const Work work =
      work_of({.nodes = {&node}, .inputs = node.operands, .outputs = node.results()}, {});
  return work.flops + flops_per_byte * work.bytes;
}

/// Not `Node::hash`, which knows a large constant by its address.
uint64_t fingerprint_of(const Graph& graph) {
  std::vector<uint64_t> hashes(graph.value_count());
  for (const Node& node : graph.nodes()) {
    const Tensor* constant = constant_of(node);
    uint64_t& hash = hashes[node.id] = constant != nullptr && constant->count() > small_count
                                           ? constant->count()
                                       : node.is(Op::Kind::collective) ? 0
                                                                       : node.signature();
    for (const Value x : node.operands) hash = hash_mix(hash, hashes[x->id] + x.index());
  }
  uint64_t hash = 0;
  for (const Output& output : graph.outputs) hash = hash_mix(hash, hashes[output.value->id]);
  return hash;
}

std::vector<size_t> named_cuts(const std::vector<Layer>& layers, const Network& network,
                               const std::vector<std::string>& patterns) {
  std::vector<size_t> cuts;
  for (const std::string& pattern : patterns) {
    std::vector<std::string> names;
    const auto has_it = [&](const Layer& layer) {
      return std::ranges::any_of(layer.weights, [&](size_t i) {
        return matches_pattern(names.emplace_back(network.weights[i].name), pattern);
      });
    };
    const size_t cut = std::ranges::find_if(layers, has_it) - layers.begin();
    if (cut == layers.size())
      throw bad_input("the cut '{}' matches no weight that the model reads", pattern)
          .remedy(nearest(pattern, names).empty()
                      ? sformat("a name such as '{}'", names[names.size() / 2])
                      : suggest(pattern, names));
    if (cut <= (cuts.empty() ? 0 : cuts.back()))
      throw bad_input("the cut '{}' leaves stage {} with no weights", pattern, cuts.size())
          .remedy("a weight that is first read later, and cuts in the model's order");
    cuts.push_back(cut);
  }
  return cuts;
}

}  // namespace

Partition::Partition(const Syllabus& syllabus)
    : homes(syllabus.network->weights.size()),
      stages(homes.size(), Ints{0}),
      splits(homes.size()),
      order(syllabus.parameters.size()) {
  std::iota(order.begin(), order.end(), 0);
}

Partition::Partition(const Syllabus& syllabus, const Mesh& mesh, const Types& batch)
    : Partition(syllabus) {
  const Strategy& strategy = mesh.strategy;
  const std::vector<bool> is_placed = placed_weights(syllabus, mesh);
  Graph graph = draft(syllabus, mesh, Purpose::predict, batch, std::make_shared<Symbols>());
  fingerprint = fingerprint_of(graph);
  if (strategy.tensor > 1) {
    splits = choose_splits(graph, is_placed, strategy.tensor);
    if (mesh.rank == 0 && splits == Splits(splits.size()))
      warn(
          sformat("nothing in {} can be split {} ways, so the ranks of tensor={} all do the same "
                  "work. It takes an "
                  "embedding, or a matmul that feeds another, with channels or heads that divide "
                  "so; try: data or pipeline",
                  syllabus.network->name, strategy.tensor, strategy.tensor));
    graph = split_tensors(graph, is_placed, splits, mesh.tensor_group());
  }

  const std::vector<Layer> layers = find_layers(graph, homes_in(graph, is_placed, homes), cost_of);
  if (strategy.pipeline > std::max<int64_t>(std::ssize(layers), 1))
    throw bad_input("it has {} layers with weights, which is too few for {} stages", layers.size(),
                    strategy.pipeline)
        .remedy("a shorter pipeline");
  const std::vector<size_t> cuts = strategy.cuts.empty()
                                       ? balanced_cuts(layers, strategy.pipeline)
                                       : named_cuts(layers, *syllabus.network, strategy.cuts);
  std::vector<size_t> first_read(homes.size(), layers.size());
  for (size_t i = 0; i < layers.size(); ++i)
    for (const size_t weight : layers[i].weights) {
      first_read[weight] = i;
      homes[weight] = std::ranges::upper_bound(cuts, i) - cuts.begin();
    }
  std::ranges::stable_sort(order, {},
                           [&](size_t i) { return first_read[syllabus.parameters[i].weight]; });

  stages.assign(homes.size(), {});
  for (int64_t number = 0;
       const PipelineStage& stage : cut_into_stages(graph, homes_in(graph, is_placed, homes),
                                                    strategy.pipeline, graph.outputs.size())) {
    const std::vector<int> uses = count_uses(stage.graph);
    for (size_t i = 0; i < stages.size(); ++i)
      if (uses[stage.graph.inputs()[i].id()] > 0) stages[i].push_back(number);
    ++number;
  }
  for (Ints& holding : stages)
    if (holding.empty()) holding = {0};
}

}  // namespace graft
