#include "train/parallel/division.h"

#include <algorithm>

namespace graft {

Division::Division(const Syllabus& syllabus, Mesh mesh)
    : syllabus(syllabus),
      mesh(std::move(mesh)),
      partition(syllabus),
      weights_(syllabus.state.size()) {
  for (const auto& [weight, value, moments, gradients] : syllabus.parameters) {
    weights_[value] = weights_[gradients.value_or(value)] = weight;
    for (const size_t moment : moments) weights_[moment] = weight;
  }
}

std::optional<Piece> Division::piece(size_t state, int64_t rank) const {
  Piece piece{shape_of(syllabus.state[state])};
  const std::optional<size_t> weight = weights_[state];
  if (!weight) return piece;
  if (std::ranges::count(partition.stages[*weight], mesh.stage_of(rank)) == 0) return std::nullopt;
  if (const std::optional<Split>& split = partition.splits[*weight])
    piece = {piece.whole, split->axis, split->groups.constant(), mesh.part_of(rank),
             mesh.strategy.tensor};
  piece.shard = mesh.replica_of(rank) % mesh.shards;
  piece.shards = mesh.shards;
  return piece;
}

std::vector<Port> Division::ports() const {
  std::vector<Port> all;
  for (const Port& whole : syllabus.state) {
    const std::optional<Piece> own = piece(all.size());
    all.push_back({whole.name, whole.dtype});
    for (const int64_t size : own ? own->shape() : Ints{0}) all.back().shape.push_back({size});
  }
  return all;
}

int64_t Division::state_bytes() const {
  int64_t bytes = 0;
  for (const Port& port : ports()) bytes += count_of(shape_of(port)) * bits(port.dtype) / 8;
  return bytes;
}

Parameters Division::held() const {
  Parameters own = partition.order;
  std::erase_if(own, [&](size_t i) { return !piece(syllabus.parameters[i].value); });
  return own;
}

Group Division::holders(size_t parameter, const Ints& replicas) const {
  const size_t weight = weight_of(parameter);
  return mesh.among(replicas, partition.stages[weight],
                    partition.splits[weight] ? Ints{mesh.part} : mesh.parts());
}

std::vector<Parameters> Division::buckets(const Parameters& parameters) const {
  std::vector<Parameters> all;
  int64_t filled = 0;
  DType last = DType::boolean;
  for (const size_t i : parameters) {
    const size_t state = syllabus.parameters[i].value;
    const DType dtype = syllabus.state[state].dtype;
    const int64_t bytes = count_of(piece(state).value().part_shape()) * bits(dtype) / 8;
    if (std::exchange(last, dtype) != dtype || filled + bytes > mesh.strategy.bucket_bytes) {
      all.emplace_back();
      filled = 0;
    }
    all.back().push_back(i);
    filled += bytes;
  }
  return all;
}

}  // namespace graft
