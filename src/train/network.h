// What a trainer needs of a model, whether that is an ONNX file or a function.
#pragma once

#include <string>
#include <vector>

#include "graft/graft.h"
#include "ops/collective.h"

namespace graft {

enum class WeightRole {
  parameter,
  statistic,  ///< It follows the batches, and not a gradient.
  constant,   ///< By its looks. It is trained only if it is asked for by its very name.
};

class Network {
 public:
  struct Weight {
    std::string name;
    Tensor first;  ///< Its value before any training. Once the state has it, only its type.
    WeightRole role = WeightRole::parameter;
  };

  /// One way through the network. The lists are by weight.
  struct Pass {
    Values weights;
    /// Not null for the statistics that may follow the batch. Those that do are replaced.
    Values statistics;
    Value key;       ///< Of the step's random numbers. Null if the network is only evaluated.
    Group replicas;  ///< Whose batches batch norm takes for one.
  };

  virtual ~Network() = default;

  /// Gives the outputs.
  virtual Values apply(Graph& graph, const Values& inputs, Pass& pass) const = 0;
  /// `batch` is the last that it was given, if any.
  virtual void write_onnx(const std::string& path, const std::vector<Tensor>& values,
                          const std::vector<Tensor>& batch) const = 0;
  /// See `Model`.
  virtual void check_unchanged() const {}

  std::string name;  ///< For messages.
  std::vector<Port> inputs;
  bool takes_any_type = false;  ///< Whatever the ports say.
  std::vector<Weight> weights;
};

/// One that takes tensors of exactly this type and shape.
inline Port port_for(std::string name, const Tensor& tensor) {
  Port port{std::move(name), tensor.dtype()};
  for (const int64_t size : tensor.shape()) port.shape.push_back({size});
  return port;
}

/// A stand-in, of which only the type and the shape may be read.
inline Tensor without_elements(DType dtype, Ints shape) {
  return {dtype, std::move(shape), static_cast<const void*>(nullptr)};
}

}  // namespace graft
