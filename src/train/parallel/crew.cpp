#include "train/parallel/crew.h"

#include <algorithm>
#include <sstream>
#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"

namespace graft {
namespace {

/// A line for each thing that the ranks must have in common.
std::string description_of(const Syllabus& syllabus, const Device& device, const Settings& settings,
                           int64_t size) {
  const Training& training = syllabus.training;
  const Optimizer& how = training.optimizer;
  Strategy strategy = training.strategy;
  if (strategy.data == 0) strategy.data = size / (strategy.pipeline * strategy.tensor);
  const std::vector<double> numbers = {how.weight_decay, how.momentum, how.dampening,
                                       how.beta1,        how.beta2,    how.eps};
  const OwnCollectives* own = device.own_collectives();
  const bool has_own =
      own != nullptr && !own->refusal({.kind = Exchange::Kind::all_reduce, .dtype = DType::f32});
  std::vector<std::string> lines = {
      "the strategy " + spelled(strategy),
      sformat("optimizer {} with the rate {} and {} {} {} {}", static_cast<int>(how.kind), how.lr,
              numbers, how.maximize, how.nesterov, how.amsgrad),
      sformat("the loss {}, accumulate={}, clip_norm={} and loss_scale={}", training.loss,
              training.accumulate, training.clip_norm.value_or(0), training.loss_scale.value_or(0)),
      sformat("precision={} and offload={}", settings.precision, training.offload),
      sformat("diff={} and check_replicas={}", !settings.debugging.diff.empty(),
              settings.debugging.checks_replicas),
      sformat("the collectives of {}", has_own ? device.driver()->plugin.name : "the host")};
  for (const Port& port : syllabus.network->inputs)
    lines.push_back(sformat("a model with the input '{}'", port.name));
  for (const Network::Weight& weight : syllabus.network->weights)
    lines.push_back(
        sformat("a model with the weight '{}', {}", weight.name, describe(weight.first)));
  for (const Port& port : syllabus.state)
    lines.push_back(sformat("a model that trains '{}'", port.name));
  return join(lines, "\n") + "\nnothing more";
}

void check_alike(Job& job, const std::string& description) {
  const int64_t other =
      first_to_differ(job.together("a new trainer", [&] { return digest(description); }));
  if (other == job.size()) return;
  const std::vector<std::string> all = job.together(
      "a new trainer", [&] { return job.rank() == 0 || job.rank() == other ? description : ""; });
  std::istringstream first(all[0]), second(all[other]);
  std::string ours, theirs;
  while (std::getline(first, ours) && std::getline(second, theirs) && ours == theirs) continue;
  throw bad_input("the ranks differ: rank 0 has {}, but rank {} has {}", ours, other, theirs)
      .remedy("the same model, strategy and settings on every rank");
}

/// Most ranks have read the same file, so only the weights that differ are sent.
void take_first_weights(Job& job, Network& network) {
  const std::vector<std::string> all = job.together("the first weights", [&] {
    std::string digests;
    for (const Network::Weight& weight : network.weights) {
      digests += digest(bytes_of(weight.first));
      drop_pages(weight.first.data(), weight.first.bytes());
    }
    return digests;
  });
  const size_t each = all[0].size() / network.weights.size();
  for (size_t at = 0; Network::Weight & weight : network.weights) {
    const auto agrees = [&](const std::string& some) {
      return some.compare(at, each, all[0], at, each) == 0;
    };
    if (!std::ranges::all_of(all, agrees)) {
      weight.first = cloned(weight.first);
      job.exchange({.kind = Exchange::Kind::broadcast,
                    .ranks = job.everyone(),
                    .self = job.rank(),
                    .dtype = weight.first.dtype(),
                    .count = weight.first.count()},
                   weight.first, weight.first);
    }
    at += each;
  }
}

}  // namespace

Settings for_this_rank(Settings settings, const Seat& seat) {
  if (seat.local_size > 1 && !settings.has_threads)
    settings.threads = std::clamp(
        static_cast<int>(std::thread::hardware_concurrency() / seat.local_size.value_or(1)), 1,
        settings.threads);
  if (!seat.device || split_device(settings.device).first != settings.device) return settings;
  // With fewer devices than ranks, they take turns.
  if (int32_t count = 0;
      load_plugin(settings.device, settings).calls.count(&count) == GRAFT_OK && count > 1)
    settings.device += sformat(":{}", *seat.device % count);
  return settings;
}

void start_alike(Job& job, const Syllabus& syllabus, const Device& device,
                 const Settings& settings) {
  if (job.size() == 1) return;
  check_alike(job, description_of(syllabus, device, settings, job.size()));
  take_first_weights(job, *syllabus.network);
}

Partition partition_alike(Job& job, const Division& division, const std::function<Types()>& own) {
  std::istringstream told(job.together(first_batch, [&] {
    std::string text;
    for (const Type& type : own())
      text +=
          sformat("{} {} {} ", static_cast<int>(type.dtype), type.rank(), join(type.shape, " "));
    return text;
  })[0]);
  Types batch;
  for (int64_t dtype = 0, rank = 0, size = 0; told >> dtype >> rank;)
    for (batch.push_back({static_cast<DType>(dtype)}); rank-- > 0 && told >> size;)
      batch.back().shape.emplace_back(size);

  Partition partition(division.syllabus);
  const int64_t other = first_to_differ(told_by_all(job, "the model's graph", [&] {
    return (partition = Partition(division.syllabus, division.mesh, batch)).fingerprint;
  }));
  if (other < job.size())
    throw bad_input(
        "the ranks differ: rank {} has another model than rank 0, with weights of the same shapes",
        other)
        .remedy("the same model on every rank");
  return partition;
}

uint64_t checksum_of(const std::vector<Tensor>& batch) {
  uint64_t hash = 0;
  for (const Tensor& x : batch)
    hash = hash_mix(hash_mix(hash, hash_bytes(describe(x))), hash_bytes(bytes_of(x.to_host())));
  return hash;
}

void check_one_batch(const std::vector<uint64_t>& checksums, const Mesh& mesh) {
  for (int64_t rank = 0; rank < mesh.size; ++rank)
    if (const int64_t first = mesh.rank_of(mesh.replica_of(rank), 0, 0);
        checksums[rank] != checksums[first])
      throw bad_input("ranks {} and {} are of one replica, but were given different batches", first,
                      rank)
          .remedy("share out each batch by the trainer's replica, and not by rank");
}

void check_replicas(Job& job, const Division& division, const std::vector<Tensor>& state) {
  const Mesh& mesh = division.mesh;
  const std::vector<Syllabus::Learner>& parameters = division.syllabus.parameters;
  const std::vector<std::string> all = job.together("comparing the replicas", [&] {
    std::string digests;
    for (const Syllabus::Learner& each : parameters)
      digests += digest(bytes_of(state[each.value].to_host()));
    return digests;
  });
  const size_t length = digest("").size();
  for (size_t i = 0; i < parameters.size(); ++i) {
    std::map<std::pair<int64_t, Piece>, int64_t> first_holders;
    for (int64_t rank = 0; rank < mesh.size; ++rank) {
      const std::optional<Piece> piece = division.piece(parameters[i].value, rank);
      if (!piece) continue;
      const int64_t team = mesh.replica_of(rank) / mesh.team;
      const int64_t first = first_holders.try_emplace({team, *piece}, rank).first->second;
      if (all[first].compare(i * length, length, all[rank], i * length, length) != 0)
        throw failure("the replicas have diverged: '{}' differs between rank {} and rank {}",
                      division.syllabus.weight_of(parameters[i]).name, first, rank)
            .remedy("look for the cause with the option diff=cpu");
    }
  }
}

Share::Share(const std::vector<Announcement>& all, const Mesh& mesh) {
  std::vector<uint64_t> checksums;
  for (const Announcement& each : all) checksums.push_back(each.checksum);
  check_one_batch(checksums, mesh);
  for (int64_t rank = 0; rank < mesh.size; ++rank) {
    const int64_t replica = mesh.replica_of(rank);
    if (all[rank].lr != all[0].lr)
      throw bad_input("rank 0 has the learning rate {}, but rank {} has {}", all[0].lr, rank,
                      all[rank].lr)
          .remedy("the same schedule on every rank");
    if (rank != mesh.rank_of(replica, 0, 0)) continue;
    first += replica < mesh.replica ? all[rank].samples : 0;
    samples += all[rank].samples;
    team_weight += replica / mesh.team == mesh.replica / mesh.team ? all[rank].weight : 0;
    weight += all[rank].weight;
  }
}

}  // namespace graft
