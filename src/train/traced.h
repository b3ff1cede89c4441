// Models and networks that are functions on values, as Python's are once they are traced.
#pragma once

#include <functional>

#include "base/safetensors.h"
#include "import/model.h"
#include "train/network.h"

namespace graft {

/// From arguments to results, in the given graph. It is called again whenever a guard fails.
using Build = std::function<Values(Graph&, const Values&)>;

/// With no `outputs`, the results are numbered.
std::unique_ptr<Model> traced_model(std::string name, std::vector<Port> inputs,
                                    std::vector<std::string> outputs, Build build);

/// Ports that take tensors of any shape.
std::vector<Port> open_ports(const std::vector<std::string>& names);

/// The function as an ONNX model. Sizes that it does not fix may differ from those of the examples.
std::string traced_onnx(const std::vector<Port>& inputs, const Build& build,
                        const std::vector<Tensor>& examples);

/// `Network::write_onnx` for one that has no ONNX nodes of its own.
void write_traced(const Network& network, const std::string& path,
                  const std::vector<Tensor>& values, const std::vector<Tensor>& batch);

/// `build` gets the weights in the order of their names, the inputs, and in training a random key.
std::unique_ptr<Network> traced_network(std::string name, const NamedTensors& weights,
                                        const std::vector<std::string>& inputs, Build build);

}  // namespace graft
