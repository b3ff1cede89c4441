#include "train/traced.h"

#include <algorithm>

#include "base/error.h"
#include "export/onnx.h"
#include "export/onnx_message.h"
#include "import/onnx/load.h"
#include "ops/marks.h"
#include "runtime/stage.h"
#include "train/onnx_writer.h"

namespace graft {
namespace {

class Traced : public Model {
 public:
  Traced(std::vector<Port> ports, std::vector<std::string> results, Build build)
      : results_(std::move(results)), build_(std::move(build)) {
    inputs = std::move(ports);
  }

  std::optional<Pause> translate(Graph& graph, State state) const override {
    Values arguments;
    for (const auto& [variable, item] : state.variables) arguments.push_back(std::get<Value>(item));
    for (const Value result : build_(graph, arguments)) {
      const size_t i = graph.outputs.size();
      graph.outputs.push_back(
          {i < results_.size() ? results_[i] : sformat("output_{}", i), result});
    }
    graph.origins = {};
    return std::nullopt;
  }
  void check_unchanged() const override {}

 private:
  std::vector<std::string> results_;
  Build build_;
};

/// A function with a loop goes on as the ONNX model that it exports to, whose front end knows how
/// to pause at the top of one. The upper bits of a position tell which of those models it lies in.
class Looping : public Traced {
 public:
  using Traced::Traced;

  std::optional<Pause> translate(Graph& graph, State state) const override {
    size_t number = state.position >> shift;
    if (number == 0) {
      Traced::translate(graph, state);
      if (std::ranges::count(graph.nodes(), &Loop::op, &Node::op) == 0) return std::nullopt;
      number = number_of(to_onnx(graph));
      graph.outputs.clear();
    }
    state.position &= (size_t{1} << shift) - 1;
    std::optional<Pause> pause = exported_[number - 1].second->translate(graph, std::move(state));
    if (pause) pause->state.position |= number << shift;
    return pause;
  }

 private:
  static constexpr int shift = 32;

  size_t number_of(const std::string& bytes) const {
    const size_t hash = std::hash<std::string>()(bytes);
    const auto known = std::ranges::find(exported_, hash, &Exported::first);
    if (known != exported_.end()) return known - exported_.begin() + 1;
    exported_.emplace_back(hash, load_model(ModelFile::copy_of(bytes)));
    return exported_.size();
  }

  using Exported = std::pair<size_t, std::unique_ptr<Model>>;
  mutable std::vector<Exported> exported_;  ///< The compiler's mutex guards it.
};

class TracedNetwork : public Network {
 public:
  explicit TracedNetwork(Build build) : build_(std::move(build)) {}

  Values apply(Graph& graph, const Values& given, Pass& pass) const override {
    Values arguments = pass.weights;
    arguments.insert(arguments.end(), given.begin(), given.end());
    if (pass.key) arguments.push_back(pass.key);
    return build_(graph, arguments);
  }

  void write_onnx(const std::string& path, const std::vector<Tensor>& values,
                  const std::vector<Tensor>& batch) const override {
    write_traced(*this, path, values, batch);
  }

 private:
  Build build_;
};

}  // namespace

std::unique_ptr<Model> traced_model(std::string name, std::vector<Port> inputs,
                                    std::vector<std::string> outputs, Build build) {
  auto model = std::make_unique<Looping>(std::move(inputs), std::move(outputs), std::move(build));
  model->name = std::move(name);
  return model;
}

std::vector<Port> open_ports(const std::vector<std::string>& names) {
  std::vector<Port> ports;
  for (const std::string& name : names) ports.push_back({.name = name, .ranked = false});
  return ports;
}

std::string traced_onnx(const std::vector<Port>& inputs, const Build& build,
                        const std::vector<Tensor>& examples) {
  const auto entry = std::make_shared<const Entry>(first_entry(inputs));
  return to_onnx(
      trace(Traced(inputs, {}, build), entry, {Data(examples.begin(), examples.end())}).graph);
}

/// The weights are traced as inputs, which keeps their names and keeps them from being folded.
void write_traced(const Network& network, const std::string& path,
                  const std::vector<Tensor>& values, const std::vector<Tensor>& batch) {
  if (batch.size() != network.inputs.size())
    throw bad_input("the shapes of the inputs are not known yet")
        .remedy("call step or predict before export");
  const std::vector<Network::Weight>& weights = network.weights;
  std::vector<Port> ports;
  for (const Network::Weight& weight : weights)
    ports.push_back(port_for(weight.name, weight.first));
  ports.insert(ports.end(), network.inputs.begin(), network.inputs.end());
  std::vector<Tensor> examples = values;
  examples.insert(examples.end(), batch.begin(), batch.end());
  const auto build = [&](Graph& graph, const Values& all) {
    const auto inputs = all.begin() + std::ssize(weights);
    Network::Pass pass{{all.begin(), inputs}, Values(weights.size())};
    return network.apply(graph, {inputs, all.end()}, pass);
  };

  const auto file = FileBytes::copy_of(traced_onnx(ports, build, examples));
  const onnx::OnnxModel model(
      onnx::decode(file->bytes()), file, std::nullopt, [&](onnx::GraphProto& graph) {
        graph.inputs.erase(graph.inputs.begin(), graph.inputs.begin() + std::ssize(weights));
        for (size_t i = 0; i < weights.size(); ++i)
          graph.initializers.push_back(
              {{weights[i].name, values[i].shape(), exporting::element_type(values[i].dtype())},
               values[i]});
      });
  rewrite_onnx(path, file->bytes(), model.proto().graph, {});
}

std::unique_ptr<Network> traced_network(std::string name, const NamedTensors& weights,
                                        const std::vector<std::string>& inputs, Build build) {
  auto network = std::make_unique<TracedNetwork>(std::move(build));
  network->name = std::move(name);
  network->inputs = open_ports(inputs);
  network->takes_any_type = true;
  for (const auto& [weight, tensor] : weights) {
    if (!is_float(tensor.dtype()))
      throw bad_input("the parameter '{}' is {}, and only floats can be trained", weight,
                      describe(tensor));
    if (std::ranges::count(inputs, weight) > 0)
      throw bad_input("'{}' is both a parameter and an input", weight).remedy("rename one");
    network->weights.push_back({weight, cloned(tensor.to_host())});
  }
  return network;
}

}  // namespace graft
