#include "train/file_network.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "device/loader.h"
#include "export/onnx_message.h"
#include "import/mistakes.h"
#include "import/onnx/load.h"
#include "import/paddle/load.h"
#include "train/onnx_weights.h"
#include "train/onnx_writer.h"
#include "train/traced.h"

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

/// What the formats share.
class FileNetwork : public Network {
 public:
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

  void check_unchanged() const override { model_->check_unchanged(); }

 protected:
  /// The initializers point into `file`.
  FileNetwork(std::shared_ptr<const FileBytes> file, std::optional<std::string> path)
      : file_(std::move(file)), path_(std::move(path)) {}

  /// By initializer. One without a role is no weight.
  void adopt(const std::vector<std::optional<WeightRole>>& roles) {
    inputs = model_->inputs;
    for (size_t i = 0; i < roles.size(); ++i) {
      if (!roles[i]) continue;
      const onnx::TensorProto& each = model_->proto().graph.initializers[i];
      weights.push_back({each.stored.name, each.tensor, *roles[i]});
      positions_.push_back(i);
    }
  }

  /// Makes the value that `training` names, or a head on it, the only output. `decode` gives the
  /// model once more, since finding that value's type uses one up.
  void end_anew(GraphProto& graph, const Training& training,
                const std::function<onnx::ModelProto()>& decode) {
    if (graph.outputs.empty() || (training.output.empty() && training.head == 0)) return;
    const std::string value =
        training.output.empty() ? graph.outputs[0].port.name : training.output;
    check_has_value(graph, value);
    if (training.head < 0 || training.head > most_head_outputs)
      throw bad_input("head cannot be {}", training.head)
          .remedy(sformat("a number of outputs up to {}", most_head_outputs));
    onnx::ModelProto cut = decode();
    cut.graph.outputs = {{.port = {.name = value, .ranked = false}}};
    const OnnxModel trunk(std::move(cut), file_, path_);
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
    std::set<std::string> given, kept;
    for (const onnx::NodeProto& node : live.nodes)
      given.insert(node.outputs.begin(), node.outputs.end());
    for (const onnx::TensorProto& weight : live.initializers) kept.insert(weight.stored.name);
    std::erase_if(graph.nodes, [&](const onnx::NodeProto& node) {
      return std::ranges::none_of(
          node.outputs, [&](auto& name) { return !name.empty() && given.contains(name); });
    });
    std::erase_if(graph.initializers, [&](const onnx::TensorProto& weight) {
      return !kept.contains(weight.stored.name);
    });
    graph.inputs = live.inputs;
    std::ranges::move(ending.nodes, std::back_inserter(graph.nodes));
    std::ranges::move(ending.initializers, std::back_inserter(graph.initializers));
    graph.outputs = std::move(ending.outputs);
  }

  std::shared_ptr<const FileBytes> file_;
  std::optional<std::string> path_;
  std::string ending_;  ///< The model's protos point into it, as they do into the file.
  std::unique_ptr<OnnxModel> model_;
  std::vector<size_t> positions_;  ///< Of each weight among the initializers.
};

class OnnxNetwork : public FileNetwork {
 public:
  OnnxNetwork(const ModelFile& file, const Training& training)
      : FileNetwork(file.bytes, file.path) {
    refuse_mistaken_file(file_->bytes(), "an ONNX model");
    const auto decode = [&] { return onnx::decode(file_->bytes()); };
    onnx::ModelProto proto = decode();
    end_anew(proto.graph, training, decode);
    const std::vector<onnx::TensorProto> stored = proto.graph.initializers;
    model_ = std::make_unique<OnnxModel>(std::move(proto), file_, path_, [&](GraphProto& graph) {
      restore_unused(stored, graph, onnx::Weights(file_, path_));
      gather_weights(graph);
    });
    adopt(weight_roles(model_->proto().graph));
    if (has_folded_batch_norm(model_->proto().graph))
      warn(
          sformat("{} seems to have been exported for inference, with any batch norm folded into "
                  "its convolutions. It can be fine-tuned, but may need a lower learning rate; "
                  "try: export it in training mode",
                  file.name()));
  }

  void write_onnx(const std::string& path, const std::vector<Tensor>& values,
                  const std::vector<Tensor>& /*batch*/) const override {
    std::map<size_t, Tensor> replaced;
    for (size_t i = 0; i < values.size(); ++i) replaced[positions_[i]] = values[i];
    rewrite_onnx(path, file_->bytes(), model_->proto().graph, replaced);
  }
};

class PaddleNetwork : public FileNetwork {
 public:
  PaddleNetwork(paddle::Decoded decoded, const ModelFile& file, const Training& training)
      : FileNetwork(decoded.parameters, {}) {
    paddle::Decoded again;
    end_anew(decoded.model.graph, training, [&] {
      again = paddle::decode(file);
      return std::move(again.model);
    });
    const std::vector<onnx::TensorProto> stored = decoded.model.graph.initializers;
    model_ = std::make_unique<OnnxModel>(
        std::move(decoded.model), file_, path_,
        [&](GraphProto& graph) { restore_unused(stored, graph, onnx::Weights(file_, path_)); });
    std::vector<std::optional<WeightRole>> roles;
    for (const auto& [stored, tensor] : model_->proto().graph.initializers) {
      const WeightRole role = decoded.statistics.contains(stored.name) ? WeightRole::statistic
                              : decoded.buffers.contains(stored.name)  ? WeightRole::constant
                                                                       : WeightRole::parameter;
      roles.push_back(is_float(tensor.dtype()) && tensor.count() > 0 ? std::optional(role)
                                                                     : std::nullopt);
    }
    adopt(roles);
  }

  void write_onnx(const std::string& path, const std::vector<Tensor>& values,
                  const std::vector<Tensor>& batch) const override {
    write_traced(*this, path, values, batch);
  }
};

}  // namespace

std::unique_ptr<Network> open_network(const ModelFile& file, const Training& training,
                                      const Settings& settings) {
  load_custom_ops(settings);
  try {
    std::unique_ptr<Network> network;
    if (paddle::is_program(file)) {
      network = std::make_unique<PaddleNetwork>(paddle::decode(file), file, training);
    } else {
      network = std::make_unique<OnnxNetwork>(file, training);
    }
    network->name = file.name();
    return network;
  } catch (const Error& error) {
    throw error.at(file.name());
  }
}

}  // namespace graft
