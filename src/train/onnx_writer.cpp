#include "train/onnx_writer.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "export/onnx.h"
#include "export/onnx_message.h"
#include "import/onnx/wire.h"

namespace graft {
namespace {

using onnx::Fields;
using protozero::pbf_writer;

// The numbers of the fields, from onnx.proto.
// clang-format off
struct ModelField  { enum { ir_version = 1, graph = 7 }; };
struct GraphField  { enum { node = 1, initializer = 5, input = 11, output = 12 }; };
struct NodeField   { enum { input = 1, output = 2, attribute = 5 }; };
struct TensorField { enum { dims = 1, data_type = 2, name = 8, raw_data = 9, external_data = 13, data_location = 14 }; };
struct EntryField  { enum { key = 1, value = 2 }; };
// clang-format on

/// Before it, every initializer had to be an input too.
constexpr int64_t oldest_ir_version = 4;

/// What goes before the bytes of a field.
std::string opening(uint32_t number, size_t length) {
  std::string bytes;
  protozero::add_varint_to_buffer(&bytes, number << 3 | 2);
  protozero::add_varint_to_buffer(&bytes, length);
  return bytes;
}

std::string field(uint32_t number, std::string_view bytes) {
  return opening(number, bytes.size()).append(bytes);
}

bool has_external_data(const onnx::NodeProto& node) {
  const auto is_external = [](const onnx::TensorProto& x) { return x.stored.external.has_value(); };
  return std::ranges::any_of(node.attributes, [&](const onnx::Attribute& each) {
    return (each.tensor && is_external(*each.tensor)) ||
           (each.graph && (std::ranges::any_of(each.graph->initializers, is_external) ||
                           std::ranges::any_of(each.graph->nodes, has_external_data)));
  });
}

std::string for_inference(const onnx::NodeProto& node) {
  if (has_external_data(node))
    throw bad_input("its own weights are in an external file, and cannot be exported")
        .at(node.origin->str());
  const bool is_norm = node.origin->op == "BatchNormalization";
  const bool is_dropout = node.origin->op == "Dropout";
  std::string bytes;
  for (size_t i = 0; i < node.inputs.size() && !(is_dropout && i == 2); ++i)
    bytes += field(NodeField::input, node.inputs[i]);
  size_t outputs = 0, attributes = 0;
  for (Fields each(node.wire); each.next();) {
    const bool is_for_training =
        is_norm && (each.number() == NodeField::output
                        ? ++outputs > 1
                        : each.number() == NodeField::attribute &&
                              node.attributes[attributes++].name == "training_mode");
    if (each.number() != NodeField::input && !is_for_training) bytes += each.wire();
  }
  return bytes;
}

/// All but the elements, which follow it unless they are `external`.
std::string initializer(const onnx::StoredTensor& stored, size_t length,
                        const std::map<std::string, std::string>& external) {
  std::string bytes;
  pbf_writer out(bytes);
  for (const int64_t size : stored.shape) out.add_int64(TensorField::dims, size);
  out.add_int64(TensorField::data_type, stored.element_type);
  out.add_string(TensorField::name, stored.name);
  if (external.empty()) {
    bytes += opening(TensorField::raw_data, length);
    return opening(GraphField::initializer, bytes.size() + length) + bytes;
  }
  for (const auto& [key, value] : external)
    out.add_message(TensorField::external_data,
                    field(EntryField::key, key) + field(EntryField::value, value));
  out.add_enum(TensorField::data_location, 1);
  return field(GraphField::initializer, bytes);
}

/// Without the initializers.
std::string graph_message(std::string_view original, const onnx::GraphProto& graph) {
  std::string bytes;
  for (Fields each(original); each.next();)
    if (const uint32_t n = each.number(); n != GraphField::node && n != GraphField::initializer &&
                                          n != GraphField::input && n != GraphField::output)
      bytes += each.wire();
  for (const onnx::NodeProto& node : graph.nodes)
    bytes += field(GraphField::node, for_inference(node));
  for (const onnx::ValueInfo& input : graph.inputs) bytes += field(GraphField::input, input.wire);
  for (const onnx::ValueInfo& output : graph.outputs)
    bytes += field(GraphField::output, output.wire);
  return bytes;
}

/// As PyTorch starts a linear layer.
Tensor uniform(DType dtype, const Ints& shape, int64_t fan_in, uint64_t seed) {
  std::vector<double> numbers(count_of(shape));
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = (static_cast<double>(hash_mix(seed, i) >> 11) * 0x1p-52 - 1) / std::sqrt(fan_in);
  return tensor_of(dtype, shape, numbers);
}

/// Of the files `MODEL.DIGEST.data`, all but `needed`.
void remove_older_weights(const std::filesystem::path& model, const std::filesystem::path& needed) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(fs::absolute(model).parent_path(), ignored))
    if (const fs::path& file = entry.path();
        file.extension() == ".data" && file.stem().stem() == model.filename() &&
        file.stem().extension().string().size() == 1 + digest("").size() &&
        file.filename() != needed.filename())
      fs::remove(file, ignored);
}

}  // namespace

void rewrite_onnx(const std::string& path, std::string_view file, const onnx::GraphProto& graph,
                  const std::map<size_t, Tensor>& replaced) {
  std::vector<Tensor> tensors;
  for (const onnx::TensorProto& each : graph.initializers) tensors.push_back(each.tensor);
  for (const auto& [position, tensor] : replaced) tensors[position] = tensor;
  std::string model, nodes;
  for (Fields each(file); each.next();) {
    if (each.number() == ModelField::graph) {
      nodes = graph_message(each.bytes(), graph);
    } else if (each.number() == ModelField::ir_version) {
      pbf_writer(model).add_int64(ModelField::ir_version,
                                  std::max(each.integer(), oldest_ir_version));
    } else {
      model += each.wire();
    }
  }

  size_t total = 0;
  for (const Tensor& tensor : tensors) total += tensor.bytes();
  // Tools infer shapes from the small ones, and only if those are in the model.
  const auto goes_beside = [&](const Tensor& x) {
    return total > most_onnx_weight_bytes && x.count() > small_count;
  };
  // Other weights get another name, so that the old model stays whole until it is replaced.
  std::string hashes;
  for (const Tensor& tensor : tensors)
    if (goes_beside(tensor)) hashes += digest(bytes_of(tensor));
  const std::string beside = sformat("{}.{}.data", path, digest(hashes));
  std::vector<std::string> openings;
  size_t length = nodes.size(), offset = 0;
  for (const Tensor& tensor : tensors) {
    std::map<std::string, std::string> external;
    if (goes_beside(tensor))
      external = {{"location", std::filesystem::path(beside).filename()},
                  {"offset", std::to_string(offset)},
                  {"length", std::to_string(tensor.bytes())}};
    openings.push_back(
        initializer(graph.initializers[openings.size()].stored, tensor.bytes(), external));
    (external.empty() ? length : offset) += tensor.bytes();
    length += openings.back().size();
  }

  if (offset > 0)
    write_durably(beside, [&](const Sink& sink) {
      for (const Tensor& tensor : tensors)
        if (goes_beside(tensor)) sink(bytes_of(tensor));
    });
  write_durably(path, [&](const Sink& sink) {
    sink(model + opening(ModelField::graph, length));
    sink(nodes);
    for (size_t i = 0; i < tensors.size(); ++i) {
      sink(openings[i]);
      if (!goes_beside(tensors[i])) sink(bytes_of(tensors[i]));
    }
  });
  remove_older_weights(path, beside);
}

std::string head_model(const std::string& name, const Type& type, int64_t outputs, uint64_t seed) {
  const Size features = type.rank() < 2 ? 0 : type.dim(type.rank() == 3 ? 2 : 1);
  if (!is_float(type.dtype) || !features.is_constant() || features == 0)
    throw bad_input(
        "a head needs floats with a batch and a fixed number of features, and '{}' is {}", name,
        type);
  const int64_t width = features.constant();
  exporting::Message out;
  std::string x = name;
  if (type.rank() == 3)
    x = out.node("Gather", {x, out.initializer(tensor_of(DType::i64, {}, {0}), "head.first")},
                 {{"axis", int64_t{1}}}, {"head.features"});
  if (type.rank() > 3)
    x = out.node("Flatten", {out.node("GlobalAveragePool", {x}, {}, {"head.mean"})}, {},
                 {"head.features"});
  out.node("Gemm",
           {x, out.initializer(uniform(type.dtype, {outputs, width}, width, seed), "head.weight"),
            out.initializer(uniform(type.dtype, {outputs}, width, ~seed), "head.bias")},
           {{"transB", int64_t{1}}}, {"head"});
  out.declare(exporting::Message::Role::output, "head", type.dtype, {"head.batch", outputs});
  return std::move(out).finish();
}

}  // namespace graft
