#include "train/parallel/strategy.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "base/error.h"
#include "base/options.h"
#include "base/text.h"
#include "cluster/seat.h"

namespace graft {
namespace {

struct Count {
  const char* name;
  int64_t Strategy::*field;
  int64_t least, most;
};

/// A step's Program has the kernels of every micro-batch.
constexpr int64_t most_micro_batches = 1024;

constexpr Count counts[] = {
    {"data", &Strategy::data, 0, most_ranks},
    {"pipeline", &Strategy::pipeline, 1, most_ranks},
    {"tensor", &Strategy::tensor, 1, most_ranks},
    {"sharding", &Strategy::sharding, 0, 3},
    {"shard_group", &Strategy::shard_group, 0, most_ranks},
    {"micro_batches", &Strategy::micro_batches, 1, most_micro_batches},
    {"local_steps", &Strategy::local_steps, 1, INT32_MAX},
    {"bucket_bytes", &Strategy::bucket_bytes, 1, int64_t{1} << 40},
};

void check_choice(std::string_view name, const std::string& value,
                  const std::vector<std::string>& choices) {
  if (std::ranges::count(choices, value) == 0)
    throw bad_input("the strategy's {} cannot be '{}'", name, value)
        .remedy(suggest(value, choices));
}

void set_field(Strategy& strategy, const std::string& name, const std::string& value) {
  if (name == "schedule" || name == "reduce_in")
    return void((name == "schedule" ? strategy.schedule : strategy.reduce_in) = lower_case(value));
  if (name == "cuts") return strategy.cuts.push_back(value);
  if (name == "sync_batch_norm") {
    const OptionSpec spec{name, OptionSpec::Type::choice, "on", {"on", "off"}};
    return void(strategy.sync_batch_norm = spec.checked(value) == "on");
  }
  std::vector<std::string> names = {"schedule", "reduce_in", "cuts", "sync_batch_norm"};
  for (const Count& count : counts) {
    if (names.emplace_back(count.name) != name) continue;
    const std::optional<int64_t> bytes = name == "bucket_bytes" ? bytes_in(value) : std::nullopt;
    if (bytes) return void(strategy.*count.field = *bytes);
    const char* end = value.data() + value.size();
    if (const auto [stop, error] = std::from_chars(value.data(), end, strategy.*count.field);
        stop != end || error != std::errc())
      throw bad_input("the strategy's {} cannot be '{}'", name, value).remedy("a whole number");
    return;
  }
  throw bad_input("a strategy has no '{}'", name).remedy(suggest(name, names));
}

Ints up_to(int64_t end) {
  Ints all(end);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

}  // namespace

void check(const Strategy& strategy) {
  for (const auto& [name, field, least, most] : counts)
    if (strategy.*field < least || strategy.*field > most)
      throw bad_input("the strategy's {} cannot be {}", name, strategy.*field)
          .remedy(sformat("a number from {} to {}", least, most));
  check_choice("schedule", strategy.schedule, {"1f1b", "gpipe"});
  check_choice("reduce_in", strategy.reduce_in, {"keep", "fp16", "bf16"});
  if (std::max<int64_t>(strategy.data, 1) * strategy.pipeline * strategy.tensor > most_ranks)
    throw bad_input("the strategy needs over {} ranks, which is the limit", most_ranks);
  if (!strategy.cuts.empty() && std::ssize(strategy.cuts) + 1 != strategy.pipeline)
    throw bad_input("a pipeline of {} stages cannot have {} cuts", strategy.pipeline,
                    strategy.cuts.size())
        .remedy("one for each stage after the first");
  if (strategy.shard_group > 0 && strategy.sharding == 0)
    throw bad_input("the strategy has a shard_group, but no sharding").remedy("sharding=1, 2 or 3");
  if (strategy.local_steps > 1 && strategy.sharding > 0 && strategy.shard_group == 0)
    throw bad_input("replicas that share one copy of the weights cannot take local steps")
        .remedy("no sharding, or a shard_group that is smaller than data");
}

std::string spelled(const Strategy& strategy) {
  const Strategy usual;
  std::vector<std::string> fields;
  for (const Count& count : counts)
    if (strategy.*count.field != usual.*count.field)
      fields.push_back(sformat("{}={}", count.name, strategy.*count.field));
  if (strategy.schedule != usual.schedule) fields.push_back("schedule=" + strategy.schedule);
  if (strategy.reduce_in != usual.reduce_in) fields.push_back("reduce_in=" + strategy.reduce_in);
  if (!strategy.sync_batch_norm) fields.emplace_back("sync_batch_norm=off");
  for (const std::string& cut : strategy.cuts) fields.push_back("cuts=" + cut);
  return join(fields, ",");
}

Strategy parse_strategy(const std::string& text) {
  Strategy strategy;
  for (const std::string& item : split_list(text)) {
    const size_t equals = item.find('=');
    if (equals == std::string::npos)
      throw bad_input("'{}' in the strategy has no value", item).remedy("data=2,sharding=1");
    set_field(strategy, lower_case(trimmed(item.substr(0, equals))),
              trimmed(item.substr(equals + 1)));
  }
  check(strategy);
  return strategy;
}

Mesh::Mesh(Strategy given, int64_t size, int64_t rank)
    : strategy(std::move(given)), size(size), rank(rank) {
  check(strategy);
  const int64_t each = strategy.pipeline * strategy.tensor;
  const int64_t fewest = std::max<int64_t>(strategy.data, 1) * each;
  if (strategy.data == 0 ? size % each != 0 : size != strategy.data * each)
    throw bad_input("the strategy {} needs {}{}, and the job has {}", spelled(strategy),
                    strategy.data == 0 ? "a multiple of " : "", counted(fewest, "rank"), size)
        .remedy(sformat("graft launch -n {} COMMAND", fewest));
  strategy.data = size / each;
  replica = replica_of(rank);
  stage = stage_of(rank);
  part = part_of(rank);
  shards = strategy.sharding == 0     ? 1
           : strategy.shard_group > 0 ? strategy.shard_group
                                      : strategy.data;
  if (strategy.data % shards != 0)
    throw bad_input("{} replicas do not make shard groups of {}", strategy.data, shards)
        .remedy("a divisor");
  team = strategy.local_steps > 1 ? shards : strategy.data;
}

Ints Mesh::replicas(int64_t count, int64_t step) const {
  Ints all;
  for (int64_t i = replica % step; i < count; i += step) all.push_back(replica / count * count + i);
  return all;
}

Ints Mesh::stages() const { return up_to(strategy.pipeline); }
Ints Mesh::parts() const { return up_to(strategy.tensor); }

Group Mesh::among(const Ints& replicas, const Ints& stages, const Ints& parts) const {
  Ints ranks;
  for (const int64_t i : replicas)
    for (const int64_t j : stages)
      for (const int64_t k : parts) ranks.push_back(rank_of(i, j, k));
  return {ranks, std::ranges::find(ranks, rank) - ranks.begin()};
}

}  // namespace graft
