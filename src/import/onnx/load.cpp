// Does all that can be done before any input size is known: decodes, checks, and maps the weights.
#include "import/onnx/load.h"

#include <map>

#include "base/error.h"
#include "base/log.h"
#include "import/onnx/arrange.h"
#include "import/onnx/tensors.h"
#include "import/onnx/translate.h"
#include "import/onnx/translators.h"

namespace graft::onnx {
namespace {

constexpr int64_t newest_opset = 29;

template <class Visitor>
void for_each_graph(GraphProto& graph, const Visitor& visit) {
  visit(graph);
  for (NodeProto& node : graph.nodes)
    for (Attribute& attribute : node.attributes)
      if (attribute.graph) for_each_graph(*attribute.graph, visit);
}

void check_ops(ModelProto& model) {
  std::map<std::string, std::vector<std::string>> refused;  // The nodes of each op.
  bool too_old = false;
  for_each_graph(model.graph, [&](const GraphProto& graph) {
    for (const NodeProto& node : graph.nodes) {
      const auto& [op, name] = *node.origin;
      const Translator* translator = find_translator(op);
      if (translator == nullptr) {
        refused[op].push_back(name);
      } else if (model.opset < 1) {
        throw bad_input("it is truncated or incomplete: it has no version of the standard opset")
            .remedy("download or export it again");
      } else if (model.opset < translator->since) {
        refused[sformat("{} of opset {}", op, model.opset)].push_back(name);
        too_old = true;
      }
    }
  });
  if (refused.empty()) return;

  std::string list;
  for (const auto& [op, nodes] : refused) {
    list += sformat("\n    {}: node '{}'", op, nodes[0]);
    if (nodes.size() > 1) list += sformat(" and {} more", nodes.size() - 1);
  }
  const Error error = bad_input("it uses ops that are not supported:{}", list);
  if (model.has_functions) throw error.remedy("inline the model's functions with onnx.inliner");
  if (too_old) throw error.remedy("raise the model's opset with onnx.version_converter");
  throw error.remedy(
      "use a version of the model without them, such as an unoptimised float export");
}

void read_tensors(GraphProto& graph, Weights& weights) {
  const auto read = [&](TensorProto& proto, const Origin& place) {
    try {
      proto.tensor = weights.read(proto.stored);
      proto.stored.integers = Ints();
    } catch (const Error& error) {
      throw error.at(place.str());
    }
  };
  for (TensorProto& weight : graph.initializers) read(weight, {"initializer", weight.stored.name});
  for (NodeProto& node : graph.nodes)
    for (Attribute& attribute : node.attributes) {
      if (attribute.tensor) {
        read(*attribute.tensor, *node.origin);
      } else if (std::ssize(attribute.integers) + std::ssize(attribute.reals) > small_count) {
        // A large constant is known by its address, so every translation must get the same one.
        if (const std::optional<Tensor> list = as_tensor(attribute))
          attribute.tensor = std::make_unique<TensorProto>(TensorProto{.tensor = *list});
      }
    }
}

Port port_of(const ValueInfo& info, std::string_view role) try {
  if (info.is_container)
    throw bad_input("it is a sequence, map, optional or sparse tensor, which is not supported")
        .remedy("export the model with plain tensors as its inputs and outputs");
  Port port = info.port;
  // Tools that add an output to a graph often leave out its type.
  if (info.element_type != 0 || role == "input") port.dtype = dtype_of(info.element_type);
  return port;
} catch (const Error& error) {
  throw error.at(sformat("{} '{}'", role, info.port.name));
}

class OnnxModel : public Model {
 public:
  OnnxModel(std::shared_ptr<const FileBytes> file, const std::optional<std::string>& path)
      : proto_(decode(file->bytes())), weights_(std::move(file), path) {
    GraphProto& graph = proto_.graph;
    if (graph.outputs.empty()) throw bad_input("it has no outputs").remedy("export it again");
    arrange(graph);
    // Before the weights, since a missing op explains an odd element type, and not the reverse.
    check_ops(proto_);
    for (const ValueInfo& input : graph.inputs) inputs.push_back(port_of(input, "input"));
    for (const ValueInfo& output : graph.outputs) outputs.push_back(port_of(output, "output"));
    for_each_graph(graph, [&](GraphProto& each) { read_tensors(each, weights_); });
    weights_.drop_pages();
    if (proto_.opset > newest_opset)
      warn(sformat("the model has opset {}; its ops are read as in {}, the newest that graft knows",
                   proto_.opset, newest_opset));
  }

  void translate(Graph& graph) const override {
    const Values results = Scope(graph, proto_.opset).translate(proto_.graph, graph.inputs());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Port& port = outputs[i];
      if (proto_.graph.outputs[i].element_type != 0 && results[i].dtype() != port.dtype)
        throw bad_input("the output '{}' is declared as {}, but {} gives {}", port.name, port.dtype,
                        results[i]->label(), results[i].type())
            .remedy("correct the declaration, or cast the result");
      graph.outputs.push_back({port.name, results[i]});
    }
  }

  void check_unchanged() const override { weights_.check_unchanged(); }

 private:
  ModelProto proto_;
  Weights weights_;
};

}  // namespace

std::unique_ptr<Model> load(std::shared_ptr<const FileBytes> file,
                            const std::optional<std::string>& path) {
  return std::make_unique<OnnxModel>(std::move(file), path);
}

}  // namespace graft::onnx
