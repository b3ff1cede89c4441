// The network on one batch, in a graph of its own, as one rank would compute it alone.
#pragma once

#include "train/parallel/strategy.h"
#include "train/syllabus.h"
#include "transform/parallel/stages.h"

namespace graft {

/// In brackets, the draft's outputs.
enum class Purpose {
  predict,   ///< (The network's.)
  evaluate,  ///< (The loss, and the network's first.)
  train,     ///< (The loss, the count of classes, and the new statistics if any follow the batch.)
};

/// Its inputs are the network's weights; `batch`, which has the labels last unless it only
/// predicts; and then a random key, its first sample's place in the whole batch, and that batch's
/// length.
Graph draft(const Syllabus& syllabus, const Mesh& mesh, Purpose purpose, const Types& batch,
            std::shared_ptr<Symbols> symbols);

/// By weight: whether a strategy decides where it lies. The others are on every rank.
std::vector<bool> placed_weights(const Syllabus& syllabus, const Mesh& mesh);
/// For a draft's inputs, from those of the weights.
Homes homes_in(const Graph& draft, const std::vector<bool>& is_placed, const Ints& homes);

/// Batch norm would see each micro-batch by itself, so then it is frozen.
inline bool learns_statistics(const Strategy& strategy) { return strategy.micro_batches == 1; }

/// Nodes from now on are the trainer's own, and keep their types under any precision.
void come_from(Graph& graph, std::string op, std::string name, int64_t pass = 0);

/// The op type of the update's nodes, as `host_ops` can name it.
constexpr const char* optimizer_op = "Optimizer";

}  // namespace graft
