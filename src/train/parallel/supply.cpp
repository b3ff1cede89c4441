#include "train/parallel/supply.h"

#include <algorithm>

#include "base/error.h"
#include "train/draft.h"
#include "train/parallel/bundle.h"

namespace graft {

Supply::Supply(const Division& division, Graph& graph, const Values& state)
    : division_(division),
      graph_(graph),
      state_(state),
      states_(division.syllabus.network->weights.size()) {
  for (const auto* learners : {&division.syllabus.parameters, &division.syllabus.statistics})
    for (const Syllabus::Learner& each : *learners) states_[each.weight] = each.value;
}

void Supply::start_over(const std::vector<bool>& is_needed, bool backward) {
  Parameters needed = division_.held();
  std::erase_if(needed, [&](size_t i) { return !is_needed[division_.weight_of(i)]; });
  if (backward) std::ranges::reverse(needed);
  buckets_ = division_.buckets(needed);
  gathered_.assign(states_.size(), {});
  bucket_of_.resize(states_.size());
  for (size_t bucket = 0; bucket < buckets_.size(); ++bucket)
    for (const size_t i : buckets_[bucket]) bucket_of_[division_.weight_of(i)] = bucket;
}

Value Supply::operator()(size_t weight) {
  const Network::Weight& named = division_.syllabus.network->weights[weight];
  const std::optional<size_t> state = states_[weight];
  if (!state) {
    graph_.origins = {};
    const Value whole = graph_.constant(named.first);
    const std::optional<Split>& split = division_.partition.splits[weight];
    return split ? own_part(whole, *split, division_.mesh.tensor_group()) : whole;
  }
  const std::optional<Piece> piece = division_.piece(*state);
  if (!piece)
    throw bad_input("stage {} reads '{}' for this batch, and did not for the first",
                    division_.mesh.stage, named.name)
        .remedy("no pipeline, for a model whose layers depend on the sizes of its inputs");
  if (piece->shards == 1) return state_[*state];
  for (const size_t bucket : {bucket_of_[weight], bucket_of_[weight] + 1}) gather(bucket);
  return gathered_[weight];
}

void Supply::gather(size_t bucket) {
  if (bucket == buckets_.size() || gathered_[division_.weight_of(buckets_[bucket][0])]) return;
  Values shards;
  std::vector<Shape> shapes;
  for (const size_t i : buckets_[bucket]) {
    const size_t state = division_.syllabus.parameters[i].value;
    shards.push_back(state_[state]);
    shapes.push_back(shape_of(division_.piece(state).value().part_shape()));
  }
  come_from(graph_, optimizer_op, "weights");
  const Values wholes = gather_shards(shards, shapes, division_.mesh.shard_group());
  for (size_t i = 0; i < wholes.size(); ++i)
    gathered_[division_.weight_of(buckets_[bucket][i])] = wholes[i];
}

}  // namespace graft
