// Does all that can be done before any input size is known: decodes, checks, and maps the weights.
#include "import/onnx/load.h"

#include <map>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "import/onnx/arrange.h"
#include "import/onnx/lower.h"
#include "import/onnx/nibbles.h"
#include "import/onnx/tensors.h"
#include "import/onnx/translate.h"
#include "import/onnx/translators.h"

namespace graft::onnx {
namespace {

constexpr int64_t newest_opset = 29;

/// The main graph, the functions that it calls, and the subgraphs of all. Arranges them.
std::vector<std::pair<GraphProto*, int64_t>> graphs_with_opsets(ModelProto& model) {
  arrange(model.graph);
  std::vector<std::pair<GraphProto*, int64_t>> graphs = {{&model.graph, model.opset}};
  std::set<const FunctionProto*> called;
  for (size_t i = 0; i < graphs.size(); ++i)
    for (NodeProto& node : graphs[i].first->nodes) {
      for (Attribute& attribute : node.attributes)
        if (attribute.graph) graphs.emplace_back(attribute.graph.get(), int64_t{graphs[i].second});
      const auto found = model.functions.find({node.origin->op, node.overload});
      if (found == model.functions.end() || !called.insert(&found->second).second) continue;
      FunctionProto& function = found->second;
      if (function.opset == 0) function.opset = model.opset;
      try {
        arrange(function.body);
      } catch (const Error& error) {
        throw error.at(sformat("function '{}'", node.origin->op));
      }
      graphs.emplace_back(&function.body, function.opset);
    }
  return graphs;
}

void check_ops(const ModelProto& model, std::span<const std::pair<GraphProto*, int64_t>> graphs) {
  std::map<std::string, std::vector<std::string>> refused;  // The nodes of each op.
  for (const auto& [graph, opset] : graphs)
    for (const NodeProto& node : graph->nodes) {
      const std::string& op = node.origin->op;
      if (model.functions.contains({op, node.overload})) continue;
      if (find_translator(node) == nullptr) {
        refused[op].push_back(node.origin->name);
      } else if (opset < 1) {
        throw bad_input("it is truncated or incomplete: it has no version of the standard opset")
            .remedy("download or export it again");
      }
    }
  if (refused.empty()) return;

  std::string list;
  for (const auto& [op, nodes] : refused) {
    list += sformat("\n    {}: node '{}'", op, nodes[0]);
    if (nodes.size() > 1) list += sformat(" and {} more", nodes.size() - 1);
  }
  throw bad_input("it uses ops that are not supported:{}", list)
      .remedy(
          "register them, as docs/custom-ops.md shows; or use a version of the model without them, "
          "such as an unoptimised float export of ONNX");
}

void read_tensor(TensorProto& proto, const Origin& place, Weights& weights) try {
  const bool is_packed = place.op == "initializer" && has_nibbles(proto.stored);
  proto.tensor = is_packed ? weights.read(as_bytes(proto.stored)) : weights.read(proto.stored);
  proto.stored.integers = Ints();
} catch (const Error& error) {
  throw error.at(place.str());
}

void read_tensors(std::vector<Attribute>& attributes, const Origin& place, Weights& weights) {
  for (Attribute& attribute : attributes)
    if (attribute.tensor) {
      read_tensor(*attribute.tensor, place, weights);
    } else if (std::ssize(attribute.integers) + std::ssize(attribute.reals) > small_count) {
      // A large constant is known by its address, so every translation must get the same one.
      if (const std::optional<Tensor> list = as_tensor(attribute))
        attribute.tensor = std::make_unique<TensorProto>(TensorProto{.tensor = *list});
    }
}

void read_tensors(GraphProto& graph, Weights& weights) {
  for (TensorProto& weight : graph.initializers)
    read_tensor(weight, {"initializer", weight.stored.name}, weights);
  for (NodeProto& node : graph.nodes) read_tensors(node.attributes, *node.origin, weights);
}

Error not_a_tensor() {
  return bad_input("it is a sequence, map, optional or sparse tensor, which is not supported")
      .remedy("export the model with plain tensors as its inputs and outputs");
}

Port port_of(const ValueInfo& info, std::string_view role) try {
  if (info.is_container) throw not_a_tensor();
  Port port = info.port;
  // Tools that add an output to a graph often leave out its type.
  if (info.element_type != 0 || role == "input") port.dtype = dtype_of(info.element_type);
  return port;
} catch (const Error& error) {
  throw error.at(sformat("{} '{}'", role, info.port.name));
}

}  // namespace

OnnxModel::OnnxModel(ModelProto proto, std::shared_ptr<const FileBytes> file,
                     const std::optional<std::string>& path,
                     const std::function<void(GraphProto&)>& edit)
    : proto_(std::move(proto)), weights_(std::move(file), path) {
  GraphProto& graph = proto_.graph;
  if (graph.outputs.empty()) throw bad_input("it has no outputs").remedy("export it again");
  const auto graphs = graphs_with_opsets(proto_);
  // Before the weights, since a missing op explains an odd element type, and not the reverse.
  check_ops(proto_, graphs);
  for (const ValueInfo& input : graph.inputs) inputs.push_back(port_of(input, "input"));
  for (const ValueInfo& output : graph.outputs) outputs.push_back(port_of(output, "output"));
  for (const auto& [each, opset] : graphs) read_tensors(*each, weights_);
  for (auto& [name, function] : proto_.functions)
    read_tensors(function.defaults, {"function", name.first}, weights_);
  if (edit) edit(graph);
  code_ = lower(proto_);
  weights_.drop_pages();
  if (proto_.opset > newest_opset)
    warn(sformat("the model has opset {}; its ops are read as in {}, the newest that graft knows",
                 proto_.opset, newest_opset));
}

std::map<std::string, Tensor> OnnxModel::weights() const {
  std::map<std::string, Tensor> all;
  for (const TensorProto& weight : proto_.graph.initializers)
    all[weight.stored.name] = weight.tensor;
  return all;
}

std::optional<Pause> OnnxModel::translate(Graph& graph, State state, Lesson* lesson) const {
  Scope scope(code_, graph, std::move(state), lesson);
  if (std::optional<Pause> pause = scope.translate()) return pause;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Port& port = outputs[i];
    const Item item = scope[code_.outputs[i]];
    const Value* result = std::get_if<Value>(&item);
    if (result == nullptr) throw not_a_tensor().at(sformat("output '{}'", port.name));
    if (proto_.graph.outputs[i].element_type != 0 && result->dtype() != port.dtype)
      throw bad_input("the output '{}' is declared as {}, but {} gives {}", port.name, port.dtype,
                      (*result)->label(), result->type())
          .remedy("correct the declaration, or cast the result");
    graph.outputs.push_back({port.name, *result});
  }
  return std::nullopt;
}

}  // namespace graft::onnx
