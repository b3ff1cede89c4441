// Cutting a graph into the stages of a pipeline.
//
// Each weight has a home. A node lies in the latest home of any weight that it depends on, so a
// weight that is read again later is tied: both stages hold it. A node that depends only on
// weights, or only on the batch, is computed wherever it is needed. What skips a stage is passed
// through it.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace graft {

/// By input: a stage for a weight, or one of these.
struct Homes : Ints {
  static constexpr int64_t batch = -1, neither = -2;
};

/// The nodes from the first that reads some weights, up to the next that reads others.
struct Layer {
  std::vector<size_t> weights;  ///< Inputs.
  double cost = 0;
  double bytes_in = 0;  ///< That a cut before it would have to pass on.
};

std::vector<Layer> find_layers(const Graph& graph, const Homes& homes,
                               const std::function<double(const Node&)>& cost);
/// The first layer of each stage but the first. There are no fewer layers than stages.
std::vector<size_t> balanced_cuts(const std::vector<Layer>& layers, size_t stages);

struct PipelineStage {
  /// It has the whole graph's inputs, and then those that it receives. Its outputs are what it
  /// sends, and its results.
  Graph graph;
  Values received, sent;
  Values results;  ///< By output of the whole graph; null for one that lies elsewhere.
};

/// The first `ending` outputs are taken to the last stage, and the rest stay where they are made.
std::vector<PipelineStage> cut_into_stages(const Graph& graph, const Homes& homes, int64_t stages,
                                           size_t ending);

}  // namespace graft
