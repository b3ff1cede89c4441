#include "train/onnx_network.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "export/onnx_message.h"
#include "import/onnx/load.h"
#include "train/onnx_weights.h"
#include "train/onnx_writer.h"

namespace graft {
namespace {

using onnx::GraphProto;
using onnx::OnnxModel;

constexpr int64_t most_head_outputs = 1 << 20;

Values translate(const OnnxModel& model, Graph& graph, const Values& inputs, onnx::Lesson& lesson) {
  State state;
  for (const Value input : inputs) state.variables.emplace(state.variables.size(), input);
  model.translate(graph, std::move(state), &lesson);
  Values outputs;
  for (const Output& output : std::exchange(graph.outputs, {})) outputs.push_back(output.value);
  return outputs;
}

/// Of the first output, if the inputs have likely sizes.
Type output_type(const OnnxModel& model) {
  constexpr int64_t batch = 2, other = 64;
  Graph graph;
  Values inputs;
  for (const Port& port : model.inputs) {
    Shape shape;
    for (const Port::Axis& axis : port.shape)
      shape.push_back(axis.size >= 0 ? axis.size
                                     : graph.symbols().fresh(shape.empty() ? batch : other));
    inputs.push_back(graph.input(port.name, {port.dtype, shape}));
  }
  onnx::Lesson lesson;
  Type type = translate(model, graph, inputs, lesson)[0].type();
  for (Size& size : type.shape) size = graph.symbols().simplified(size);
  return type;
}

void check_has_value(const GraphProto& graph, const std::string& name) {
  std::vector<std::string> names;
  for (const onnx::NodeProto& node : graph.nodes)
    std::ranges::copy(node.outputs, std::back_inserter(names));
  if (std::ranges::count(names, name) > 0) return;
  const std::string near = nearest(name, names);
  throw bad_input("no node gives the value '{}'", name)
      .remedy(near.empty() ? "the name of a node's output" : suggest(name, {near}));
}

/// A parameter that nothing reads is still the user's, and is kept under its name.
void restore_unused(const std::vector<onnx::TensorProto>& all, GraphProto& graph,
                    onnx::Weights file) {
  std::set<std::string> used;
  for (const onnx::TensorProto& each : graph.initializers) used.insert(each.stored.name);
  for (const onnx::TensorProto& each : all)
    for (const DType dtype : all_dtypes())
      if (is_float(dtype) && each.stored.element_type == exporting::element_type(dtype) &&
          !used.contains(each.stored.name))
        graph.initializers.push_back({each.stored, file.read(each.stored)});
}

class OnnxNetwork : public Network {
 public:
  OnnxNetwork(std::shared_ptr<const FileBytes> file, const std::optional<std::string>& path,
              const Training& training)
      : file_(std::move(file)) {
    refuse_mistaken_file(file_->bytes(), "an ONNX model");
    onnx::ModelProto proto = onnx::decode(file_->bytes());
    if (!proto.graph.outputs.empty() && (!training.output.empty() || training.head != 0))
      end_anew(proto.graph, path, training);
    const std::vector<onnx::TensorProto> stored = proto.graph.initializers;
    model_ = std::make_unique<OnnxModel>(std::move(proto), file_, path, [&](GraphProto& graph) {
      restore_unused(stored, graph, onnx::Weights(file_, path));
      gather_weights(graph);
    });
    inputs = model_->inputs;

    const GraphProto& graph = model_->proto().graph;
    const std::vector<std::optional<WeightRole>> roles = weight_roles(graph);
    for (size_t i = 0; i < roles.size(); ++i) {
      if (!roles[i]) continue;
      const onnx::TensorProto& each = graph.initializers[i];
      weights.push_back({each.stored.name, each.tensor, *roles[i]});
      positions_.push_back(i);
    }
    if (has_folded_batch_norm(graph))
      warn(
          sformat("{} seems to have been exported for inference, with any batch norm folded into "
                  "its convolutions. It can be fine-tuned, but may need a lower learning rate; "
                  "try: export it in training mode",
                  path.value_or("the model")));
  }

  Values apply(Graph& graph, const Values& given, Pass& pass) const override {
    onnx::Lesson lesson{.key = pass.key, .replicas = pass.replicas};
    for (size_t i = 0; i < weights.size(); ++i) {
      lesson.weights[&model_->proto().graph.initializers[positions_[i]]] = pass.weights[i];
      if (pass.statistics[i]) lesson.statistics[pass.weights[i].id()] = pass.statistics[i];
    }
    Values outputs = translate(*model_, graph, given, lesson);
    for (size_t i = 0; i < weights.size(); ++i)
      if (pass.statistics[i]) pass.statistics[i] = lesson.statistics[pass.weights[i].id()];
    return outputs;
  }

  void write_onnx(const std::string& path, const std::vector<Tensor>& values,
                  const std::vector<Tensor>& /*batch*/) const override {
    std::map<size_t, Tensor> replaced;
    for (size_t i = 0; i < values.size(); ++i) replaced[positions_[i]] = values[i];
    rewrite_onnx(path, file_->bytes(), model_->proto().graph, replaced);
  }

  void check_unchanged() const override { model_->check_unchanged(); }

 private:
  /// Makes the value that `training` names, or a head on it, the only output.
  void end_anew(GraphProto& graph, const std::optional<std::string>& path,
                const Training& training) {
    const std::string value =
        training.output.empty() ? graph.outputs[0].port.name : training.output;
    check_has_value(graph, value);
    if (training.head < 0 || training.head > most_head_outputs)
      throw bad_input("head cannot be {}", training.head)
          .remedy(sformat("a number of outputs up to {}", most_head_outputs));
    onnx::ModelProto cut = onnx::decode(file_->bytes());
    cut.graph.outputs = {{.port = {.name = value, .ranked = false}}};
    const OnnxModel trunk(std::move(cut), file_, path);
    const Type type = output_type(trunk);
    if (training.head == 0) {
      exporting::Message out;
      std::vector<exporting::Axis> axes;
      for (const Size& size : type.shape)
        size.is_constant() ? axes.emplace_back(size.constant()) : axes.emplace_back(size.str());
      out.declare(exporting::Message::Role::output, value, type.dtype, axes);
      ending_ = std::move(out).finish();
    } else {
      ending_ = head_model(value, type, training.head, training.seed);
    }
    GraphProto ending = onnx::decode(ending_).graph;
    // An old head may have the new one's names.
    const GraphProto& live = trunk.proto().graph;
    std::erase_if(graph.nodes, [&](const onnx::NodeProto& node) {
      return std::ranges::none_of(live.nodes,
                                  [&](auto& kept) { return kept.wire.data() == node.wire.data(); });
    });
    std::erase_if(graph.initializers, [&](const onnx::TensorProto& weight) {
      return std::ranges::none_of(
          live.initializers, [&](auto& kept) { return kept.stored.name == weight.stored.name; });
    });
    graph.inputs = live.inputs;
    std::ranges::move(ending.nodes, std::back_inserter(graph.nodes));
    std::ranges::move(ending.initializers, std::back_inserter(graph.initializers));
    graph.outputs = std::move(ending.outputs);
  }

  std::shared_ptr<const FileBytes> file_;
  std::string ending_;  ///< The model's protos point into it, as they do into the file.
  std::unique_ptr<OnnxModel> model_;
  std::vector<size_t> positions_;  ///< Of each weight among the initializers.
};

}  // namespace

std::unique_ptr<Network> onnx_network(std::shared_ptr<const FileBytes> file,
                                      const std::optional<std::string>& path,
                                      const Training& training) {
  const std::string name = path.value_or("the model");
  try {
    auto network = std::make_unique<OnnxNetwork>(std::move(file), path, training);
    network->name = name;
    return network;
  } catch (const Error& error) {
    throw error.at(name);
  }
}

}  // namespace graft
