// Which rank holds what of the weights and of the optimiser's state.
#pragma once

#include "train/parallel/piece.h"
#include "train/parallel/strategy.h"
#include "train/syllabus.h"
#include "transform/parallel/split.h"

namespace graft {

/// Positions among the syllabus's parameters.
using Parameters = std::vector<size_t>;

/// What only the network's graph can tell. It is made for one batch, and kept for all.
struct Partition {
  /// For a network that is not cut up.
  explicit Partition(const Syllabus& syllabus);
  Partition(const Syllabus& syllabus, const Mesh& mesh, const Types& batch);

  // These three are by weight.
  Ints homes;                ///< See `cut_into_stages`.
  std::vector<Ints> stages;  ///< Those that hold it.
  Splits splits;
  Parameters order;          ///< As the network first reads them.
  uint64_t fingerprint = 0;  ///< Of the graph.
};

struct Division {
  Division(const Syllabus& syllabus, Mesh mesh);

  // The positions here are in the syllabus's state. Every rank has all the statistics.
  /// Nothing, if that rank holds none of it.
  std::optional<Piece> piece(size_t state, int64_t rank) const;
  std::optional<Piece> piece(size_t state) const { return piece(state, mesh.rank); }
  /// As this rank holds them. One that it does not is empty.
  std::vector<Port> ports() const;
  int64_t state_bytes() const;

  size_t weight_of(size_t parameter) const { return syllabus.parameters[parameter].weight; }
  /// In the partition's order.
  Parameters held() const;
  /// The ranks among those replicas that hold the same elements of a parameter as this one.
  Group holders(size_t parameter, const Ints& replicas) const;
  /// Runs of one type, each of about the strategy's size.
  std::vector<Parameters> buckets(const Parameters& parameters) const;

  const Syllabus& syllabus;
  const Mesh mesh;
  Partition partition;

 private:
  std::vector<std::optional<size_t>> weights_;  ///< By state, unless it is a statistic.
};

}  // namespace graft
