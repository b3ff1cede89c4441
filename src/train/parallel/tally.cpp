#include "train/parallel/tally.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "train/draft.h"
#include "train/parallel/bundle.h"

namespace graft {
namespace {

std::pair<Ints, bool> sort_of(size_t parameter, const Division& division) {
  const size_t weight = division.weight_of(parameter);
  return {division.partition.stages[weight], division.partition.splits[weight].has_value()};
}

}  // namespace

Tally::Tally(const Division& division, const std::vector<bool>& is_reached, bool updates,
             std::function<Value(size_t)> earlier)
    : division_(division),
      strategy_(division.mesh.strategy),
      updates_(updates),
      earlier_(std::move(earlier)),
      expected_(division.held()),
      sums_(is_reached.size()),
      shards_(is_reached.size()),
      results_(is_reached.size()) {
  if (strategy_.reduce_in != "keep")
    wire_ = strategy_.reduce_in == "fp16" ? DType::f16 : DType::bf16;
  std::erase_if(expected_, [&](size_t i) { return !is_reached[i]; });
  std::ranges::reverse(expected_);
  std::map<std::pair<Ints, bool>, Parameters> by_sort;
  for (const size_t i : expected_) by_sort[sort_of(i, division)].push_back(i);
  for (const auto& [sort, parameters] : by_sort)
    std::ranges::copy(division.buckets(parameters), std::back_inserter(reductions_[sort]));
}

Group Tally::holders(size_t parameter) const {
  return division_.holders(parameter,
                           division_.mesh.replicas(division_.mesh.team, division_.mesh.shards));
}

void Tally::start_pass() {
  ++pass_;
  leaving_.assign(sums_.size(), {});
  const std::vector<Parameters> buckets = division_.buckets(expected_);
  scatters_.assign(buckets.begin(), buckets.end());
}

void Tally::add(size_t parameter, Value gradient) {
  const bool is_sharded = division_.mesh.shards > 1;
  if (!is_sharded || strategy_.sharding == 1) {
    if (Value& sum = sums_[parameter]) gradient = sum + gradient;
    sums_[parameter] = gradient;
    if (pass_ < strategy_.micro_batches) return;
  }
  if (is_sharded) {
    leaving_[parameter] = gradient;
    return scatter_ready();
  }
  complete(parameter, gradient);
  // The other stage of a tied weight may still be waiting for this one.
  if (const auto sort = sort_of(parameter, division_); sort.first.size() == 1)
    reduce_ready(reductions_[sort]);
}

Values Tally::take_ready(const Queue& queue, const Values& values) {
  Values ready;
  for (size_t i = 0; !queue.empty() && i < queue.front().size(); ++i)
    if (!ready.emplace_back(values[queue.front()[i]])) return {};
  return ready;
}

void Tally::scatter_ready() {
  for (Values terms; !(terms = take_ready(scatters_, leaving_)).empty(); scatters_.pop_front()) {
    const Parameters& bucket = scatters_.front();
    Values before;
    for (const size_t i : bucket) before.push_back(shards_[i]);
    come_from(terms[0].graph(), optimizer_op, "gradients");
    const Values shards = reduce_to_shards(terms, before, division_.mesh.shard_group(), wire_);
    for (size_t i = 0; i < bucket.size(); ++i) shards_[bucket[i]] = shards[i];
  }
}

void Tally::complete(size_t parameter, Value sum) {
  come_from(sum.graph(), optimizer_op,
            division_.syllabus.weight_of(division_.syllabus.parameters[parameter]).name);
  const auto count = static_cast<double>(holders(parameter).size());
  if (const Value earlier = earlier_(parameter)) sum = sum + earlier / count;
  results_[parameter] = updates_ ? sum : sum * count;
}

void Tally::reduce_ready(Queue& queue) {
  for (Values terms; updates_ && !(terms = take_ready(queue, results_)).empty();
       queue.pop_front()) {
    const Parameters& bucket = queue.front();
    come_from(terms[0].graph(), optimizer_op, "gradients");
    const Values sums = all_reduce_together(terms, holders(bucket[0]), wire_);
    for (size_t i = 0; i < bucket.size(); ++i) results_[bucket[i]] = sums[i];
  }
}

Values Tally::finish() {
  for (const size_t i : expected_)
    if (shards_[i]) complete(i, shards_[i]);
  for (auto& [sort, queue] : reductions_) reduce_ready(queue);
  return results_;
}

}  // namespace graft
