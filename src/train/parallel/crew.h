// What the trainers of a job tell each other, outside their Programs.
#pragma once

#include "cluster/job.h"
#include "device/device.h"
#include "train/parallel/division.h"

namespace graft {

/// With the device that the launcher has meant for this rank, and its share of the machine's
/// cores, unless the user has chosen.
Settings for_this_rank(Settings settings, const Seat& seat);

/// Throws on every rank unless all train alike. Then it gives each rank 0's weights.
void start_alike(Job& job, const Syllabus& syllabus, const Device& device,
                 const Settings& settings);

/// The purpose under which the ranks first meet in `partition_alike`.
constexpr const char* first_batch = "the first batch";
/// Every rank makes it for rank 0's batch, whose types `own` gives.
Partition partition_alike(Job& job, const Division& division, const std::function<Types()>& own);

/// What a rank tells before a step.
struct Announcement {
  int64_t samples;
  double weight;      ///< See `Samples::weights`.
  uint64_t checksum;  ///< Of the batch.
  double lr;
};

uint64_t checksum_of(const std::vector<Tensor>& batch);
/// Throws unless the ranks of each replica have the same checksum.
void check_one_batch(const std::vector<uint64_t>& checksums, const Mesh& mesh);

/// Throws on every rank if two that should hold the same elements of a parameter do not.
void check_replicas(Job& job, const Division& division, const std::vector<Tensor>& state);

/// Where this replica's batch lies in the whole.
struct Share {
  /// Throws if the ranks disagree.
  Share(const std::vector<Announcement>& all, const Mesh& mesh);

  int64_t first = 0, samples = 0;
  double team_weight = 0, weight = 0;  ///< Those of its team's batches, and of all.
};

/// `Job::together`, for plain structs.
template <class Work>
auto told_by_all(Job& job, const std::string& purpose, Work work) {
  using Told = decltype(work());
  std::vector<Told> all;
  for (const std::string& bytes : job.together(purpose, [&] {
         const Told own = work();
         return std::string(reinterpret_cast<const char*>(&own), sizeof own);
       }))
    bytes.copy(reinterpret_cast<char*>(&all.emplace_back()), sizeof(Told));
  return all;
}

}  // namespace graft
