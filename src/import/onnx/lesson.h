// What a trainer changes about the translation of a model.
#pragma once

#include <map>

#include "import/onnx/proto.h"
#include "ops/collective.h"

namespace graft::onnx {

/// With one, batch norm and dropout do as the trainer says, whatever the file does, and loops are
/// unrolled, since a gradient needs the whole pass in one graph.
struct Lesson {
  std::map<const TensorProto*, Value> weights;  ///< What stands for each initializer.
  /// By value id: the running statistics that may follow the batch, and what each has become.
  std::map<int, Value> statistics;
  Value key;       ///< Of the step's random numbers. Null if the model is only evaluated.
  Group replicas;  ///< Whose batches batch norm takes for one.
  int64_t draws = 0, rounds = 0;
};

}  // namespace graft::onnx
