#include "train/onnx_weights.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/tensor.h"

namespace graft {
namespace {

using onnx::GraphProto;
using onnx::NodeProto;
using onnx::TensorProto;
using Names = std::set<std::string_view>;

constexpr int64_t large_constant = 64;

/// By op: the inputs that say how it works, however many floats they hold.
// clang-format off
const std::multimap<std::string_view, size_t> settings = {
    {"Clip", 1}, {"Clip", 2}, {"Dropout", 1}, {"Pad", 2}, {"Pow", 1}, {"OneHot", 2},
    {"Resize", 1}, {"Resize", 2}, {"Upsample", 1}, {"RotaryEmbedding", 1}, {"RotaryEmbedding", 2},
    {"NegativeLogLikelihoodLoss", 2}, {"SoftmaxCrossEntropyLoss", 2},
    {"com.microsoft.RotaryEmbedding", 2}, {"com.microsoft.RotaryEmbedding", 3},
};
const Names views  = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Transpose"};
const Names layers = {"Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu", "BatchNormalization",
                      "InstanceNormalization", "GroupNormalization", "LayerNormalization"};
// clang-format on

bool is_setting(const NodeProto& node, size_t input) {
  const std::string& op = node.origin->op;
  const auto [first, end] = settings.equal_range(op);
  const bool is_quantised = op.find("Linear") != std::string::npos || op.ends_with("NBits");
  return (is_quantised && input > 0) ||
         std::any_of(first, end, [&](const auto& entry) { return entry.second == input; });
}

bool is_uniform(const Tensor& tensor) {
  const std::string_view bytes = bytes_of(tensor);
  return !bytes.empty() && bytes.starts_with(bytes.substr(element_bytes(tensor.dtype())));
}

/// It holds only zeros and numbers that shut a softmax.
bool is_mask(const Tensor& tensor) {
  bool shuts = false;
  for (size_t at = 0; at < tensor.bytes(); at += element_bytes(tensor.dtype())) {
    double number = 0;
    read_elements(tensor.dtype(), bytes_of(tensor).data() + at, std::span(&number, 1));
    if (number != 0 && number > -100) return false;
    shuts |= number != 0;
  }
  return shuts;
}

class Readers {
 public:
  explicit Readers(const GraphProto& graph) {
    for (const NodeProto& node : graph.nodes) {
      for (size_t i = 0; i < node.inputs.size(); ++i) readers_.insert({node.inputs[i], {&node, i}});
      if (layers.contains(node.origin->op)) from_layers_.insert(node.outputs[0]);
    }
  }

  std::optional<WeightRole> role_of(const TensorProto& weight) const {
    const Tensor& tensor = weight.tensor;
    if (!is_float(tensor.dtype()) || tensor.count() == 0) return std::nullopt;
    // One number is a weight only where a layer has it. Elsewhere it is an epsilon or a scale.
    bool is_weight = tensor.count() > 1;
    for (std::vector<std::string_view> pending = {weight.stored.name}; !pending.empty();) {
      const auto [first, end] = readers_.equal_range(pending.back());
      pending.pop_back();
      for (auto reader = first; reader != end; ++reader) {
        const auto& [node, input] = reader->second;
        const std::string& op = node->origin->op;
        if (op == "BatchNormalization" && input > 2) return WeightRole::statistic;
        if (is_setting(*node, input)) return std::nullopt;
        if (views.contains(op)) pending.emplace_back(node->outputs[0]);
        const bool is_bias = op == "Add" && node->inputs.size() == 2 && !tensor.shape().empty() &&
                             from_layers_.contains(node->inputs[1 - input]);
        is_weight |= is_bias || layers.contains(op);
      }
    }
    return is_weight && !is_mask(tensor) ? WeightRole::parameter : WeightRole::constant;
  }

 private:
  std::multimap<std::string_view, std::pair<const NodeProto*, size_t>> readers_;
  Names from_layers_;
};

/// PyTorch's newer exporter, whose nodes are named so, merges without a trace. A batch norm may
/// then even have one tensor as its scale and as its variance.
void separate_merged(GraphProto& graph) {
  std::map<std::string, std::pair<size_t, int>> uniform;  // The position, and the readers so far.
  for (size_t i = 0; i < graph.initializers.size(); ++i)
    if (const Tensor& x = graph.initializers[i].tensor;
        is_float(x.dtype()) && x.count() > 1 && is_uniform(x))
      uniform[graph.initializers[i].stored.name] = {i, 0};
  for (NodeProto& node : graph.nodes)
    for (std::string& input : node.inputs) {
      const auto found = uniform.find(input);
      if (found == uniform.end()) continue;
      auto& [position, readers] = found->second;
      if (readers++ == 0 || !node.origin->name.starts_with("node_")) continue;
      TensorProto copy = graph.initializers[position];
      input = copy.stored.name = sformat("{}#{}", input, readers);
      graph.initializers.push_back(std::move(copy));
    }
}

}  // namespace

void gather_weights(GraphProto& graph) {
  separate_merged(graph);
  std::map<std::string, size_t> positions;
  for (const TensorProto& weight : graph.initializers)
    positions.emplace(weight.stored.name, positions.size());
  const auto weight_behind = [&](const NodeProto& node) -> const TensorProto* {
    if (node.origin->op == "Constant" && node.attributes.size() == 1) {
      const TensorProto* value = node.attributes[0].tensor.get();
      const bool is_stored = value != nullptr && value->stored.element_type != 0;
      // One that holds a single number all over stands for a scale or a bias that the model lacks.
      const bool is_weight =
          is_stored && value->tensor.count() >= large_constant && !is_uniform(value->tensor);
      return is_weight || (is_stored && value->stored.external) ? value : nullptr;
    }
    if (node.origin->op != "Identity" || node.inputs.size() != 1 ||
        !positions.contains(node.inputs[0]))
      return nullptr;
    const TensorProto& source = graph.initializers[positions[node.inputs[0]]];
    return is_float(source.tensor.dtype()) && is_uniform(source.tensor) ? &source : nullptr;
  };
  std::erase_if(graph.nodes, [&](const NodeProto& node) {
    const TensorProto* found = node.outputs.size() == 1 ? weight_behind(node) : nullptr;
    if (found == nullptr) return false;
    TensorProto weight = *found;
    weight.stored.name = node.outputs[0];
    graph.initializers.push_back(std::move(weight));
    return true;
  });
}

std::vector<std::optional<WeightRole>> weight_roles(const GraphProto& graph) {
  const Readers readers(graph);
  std::vector<std::optional<WeightRole>> roles;
  for (const TensorProto& weight : graph.initializers) roles.push_back(readers.role_of(weight));
  return roles;
}

bool has_folded_batch_norm(const GraphProto& graph) {
  constexpr int deep = 8;
  int biased = 0;
  bool is_renamed = false, has_norms = false;
  for (const NodeProto& node : graph.nodes) {
    has_norms |= node.origin->op.ends_with("Normalization");
    if (node.origin->op != "Conv" || node.inputs.size() < 3) continue;
    ++biased;
    // PyTorch's two exporters name what they fold so.
    is_renamed |=
        node.inputs[2].starts_with("onnx::Conv_") || node.inputs[2].ends_with(".weight_bias");
  }
  return is_renamed || (biased >= deep && !has_norms);
}

}  // namespace graft
