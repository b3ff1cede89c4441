// This process's place in a job, as its launcher has put it into the environment.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace graft {

constexpr int64_t most_ranks = 1 << 16;

struct Seat {
  std::string role = "worker";  ///< Or "ps" or "evaluator", which are alone.
  int64_t size = 1;
  /// Without one, the rendezvous numbers the ranks in the order of their `tickets`.
  std::optional<int64_t> rank = 0;
  std::string ticket;
  std::optional<int64_t> device;
  std::optional<int64_t> local_size;  ///< The ranks on this machine.

  std::string host;  ///< Of the rendezvous, which rank 0 holds.
  int64_t port = 0;
  std::string run;  ///< Tells this job, and this attempt at it, from others.
  std::string rank_table;
};

/// `rendezvous` is the option of that name. Throws if two settings conflict.
Seat find_seat(const std::string& rendezvous);

}  // namespace graft
