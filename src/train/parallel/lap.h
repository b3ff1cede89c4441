// One micro-batch's way through this rank's stage: forward, and for training backward too.
#pragma once

#include "train/draft.h"
#include "train/parallel/supply.h"
#include "transform/transplant.h"

namespace graft {

/// It is worked out in a graph of its own, once for all the micro-batches of one size.
struct Lap {
  /// `symbols` are those of the batch's types, and get the guards. With `rows` (see `Samples`) it
  /// is only a part of the whole batch.
  Lap(const Division& division, Purpose purpose, const Types& batch, const Ints& rows,
      Symbols& symbols);

  const Division& division;
  Shape sizes;    ///< What its graph's symbols stand for.
  Types results;  ///< The draft's, on any stage.
  PipelineStage stage;

  // The backward pass. A null gradient is 0, and does not travel.
  int turn = 0;      ///< The id of its first value.
  Values seeds;      ///< Inputs: the gradient of each value that is sent, or else of the loss.
  Values returned;   ///< Those of what is received.
  Values gradients;  ///< By parameter.
  std::vector<bool> is_reached;  ///< By parameter: whether it has one on any stage.

 private:
  void add_backward_passes(std::vector<PipelineStage>& stages);
};

/// A lap, as it is copied into a step's graph. The calls come in this order.
class LapCopy {
 public:
  /// `given` are the draft's inputs after the weights. See `Origin` for `pass`.
  LapCopy(const Lap& lap, Graph& graph, Supply& weights, Values given, int64_t pass = 0);

  void receive();
  /// Gives the draft's results, or null for those that lie elsewhere.
  Values forward();
  void receive_gradients();
  /// `seed` is the gradient of the loss. Each parameter's is handed over as soon as it is there.
  void backward(Value seed, const std::function<void(size_t parameter, Value)>& take);

 private:
  void exchange(const Values& values, int64_t neighbour, bool sends);
  void gather_anew(bool backward);

  const Lap& lap_;
  const Mesh& mesh_;
  Graph& graph_;
  Supply& weights_;
  const std::vector<int> uses_;
  Transplant copy_;
};

}  // namespace graft
