// Decodes the wire format. The field numbers are those of onnx.proto.
#include "import/onnx/proto.h"

#include <algorithm>

#include "base/error.h"
#include "import/onnx/wire.h"

namespace graft::onnx {
namespace {

bool is_standard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified(std::string_view domain, std::string_view op) {
  return is_standard(domain) ? std::string(op) : sformat("{}.{}", domain, op);
}

void decode_entry(std::string_view message, StoredTensor::External& external) {
  enum { key = 1, value = 2 };
  std::string_view name, text;
  for (Fields field(message); field.next();) {
    if (field.number() == key) name = field.bytes();
    if (field.number() == value) text = field.bytes();
  }
  if (name == "location") external.location = text;
  if (name == "offset") external.offset = text;
  if (name == "length") external.length = text;
}

StoredTensor decode_tensor(std::string_view message) {
  enum { dims = 1, data_type, float_data = 4, int32_data, int64_data = 7, name, raw_data };
  enum { double_data = 10, uint64_data, external_data = 13, data_location };
  StoredTensor tensor;
  StoredTensor::External external;
  bool is_external = false;
  for (Fields field(message); field.next();) {
    // clang-format off
    switch (field.number()) {
      case dims:          field.append_to(tensor.shape); break;
      case data_type:     tensor.element_type = field.integer(); break;
      case name:          tensor.name = field.bytes(); break;
      case raw_data:      tensor.raw = field.bytes(); break;
      case float_data:    tensor.floats.push_back(field.fixed(sizeof(float))); break;
      case double_data:   tensor.doubles.push_back(field.fixed(sizeof(double))); break;
      case int32_data:
      case int64_data:
      case uint64_data:   field.append_to(tensor.integers); break;
      case external_data: decode_entry(field.bytes(), external); break;
      case data_location: is_external = field.integer() != 0; break;
    }
    // clang-format on
  }
  if (is_external) tensor.external = std::move(external);
  return tensor;
}

Port::Axis decode_axis(std::string_view message) {
  enum { dim_value = 1, dim_param };
  Port::Axis axis;
  for (Fields field(message); field.next();) {
    if (field.number() == dim_value) axis.size = std::max<int64_t>(field.integer(), -1);
    if (field.number() == dim_param) axis.name = field.bytes();
  }
  return axis;
}

void decode_tensor_type(std::string_view message, ValueInfo& info) {
  enum { elem_type = 1, shape, dim = 1 };
  for (Fields field(message); field.next();) {
    if (field.number() == elem_type) info.element_type = field.integer();
    if (field.number() != shape) continue;
    info.port.ranked = true;
    for (Fields axis(field.bytes()); axis.next();)
      if (axis.number() == dim) info.port.shape.push_back(decode_axis(axis.bytes()));
  }
}

ValueInfo decode_value_info(std::string_view message) {
  enum { name = 1, type, tensor_type = 1, denotation = 6 };
  ValueInfo info{.port = {.ranked = false}, .wire = message};
  for (Fields field(message); field.next();) {
    if (field.number() == name) info.port.name = field.bytes();
    if (field.number() != type) continue;
    for (Fields kind(field.bytes()); kind.next();) {
      if (kind.number() == tensor_type) decode_tensor_type(kind.bytes(), info);
      info.is_container |= kind.number() != tensor_type && kind.number() != denotation;
    }
  }
  return info;
}

GraphProto decode_graph(std::string_view message, int depth);

Attribute decode_attribute(std::string_view message, int depth) {
  enum { name = 1, f, i, s, t, g, floats, ints, strings, type = 20, ref_attr_name };
  Attribute result;
  for (Fields field(message); field.next();) {
    const uint32_t number = field.number();
    if (number == name) result.name = field.bytes();
    if (number == ref_attr_name) result.reference = field.bytes();
    if (number == type) result.kind = static_cast<Attribute::Kind>(field.integer());
    if (number == f || number == floats) field.append_to(result.reals);
    if (number == i || number == ints) field.append_to(result.integers);
    if (number == s) result.text = field.bytes();
    if (number == strings) result.texts.emplace_back(field.bytes());
    if (number == t)
      result.tensor = std::make_unique<TensorProto>(TensorProto{decode_tensor(field.bytes())});
    if (number == g)
      result.graph = std::make_unique<GraphProto>(decode_graph(field.bytes(), depth + 1));
  }
  // A proto3 writer leaves out a zero.
  if (result.kind == Attribute::Kind::integer && result.integers.empty()) result.integers = {0};
  if (result.kind == Attribute::Kind::real && result.reals.empty()) result.reals = {0};
  return result;
}

NodeProto decode_node(std::string_view message, int depth) {
  enum { input = 1, output, name, op_type, attribute, domain = 7, overload };
  NodeProto node{.wire = message};
  Origin origin;
  std::string_view op_domain;
  for (Fields field(message); field.next();) {
    // clang-format off
    switch (field.number()) {
      case input:     node.inputs.emplace_back(field.bytes()); break;
      case output:    node.outputs.emplace_back(field.bytes()); break;
      case name:      origin.name = field.bytes(); break;
      case op_type:   origin.op = field.bytes(); break;
      case domain:    op_domain = field.bytes(); break;
      case overload:  node.overload = field.bytes(); break;
      case attribute: node.attributes.push_back(decode_attribute(field.bytes(), depth)); break;
    }
    // clang-format on
  }
  origin.op = qualified(op_domain, origin.op);
  if (origin.name.empty() && !node.outputs.empty()) origin.name = node.outputs[0];
  node.origin = std::make_shared<const Origin>(std::move(origin));
  return node;
}

GraphProto decode_graph(std::string_view message, int depth) {
  enum { node = 1, initializer = 5, input = 11, output, sparse_initializer = 15 };
  if (depth > deepest_nesting)
    throw bad_input("its subgraphs are nested too deeply: the limit is {}", deepest_nesting);
  GraphProto graph;
  for (Fields field(message); field.next();) {
    const uint32_t number = field.number();
    if (number == node) graph.nodes.push_back(decode_node(field.bytes(), depth));
    if (number == input) graph.inputs.push_back(decode_value_info(field.bytes()));
    if (number == output) graph.outputs.push_back(decode_value_info(field.bytes()));
    if (number == initializer) graph.initializers.push_back({decode_tensor(field.bytes())});
    if (number == sparse_initializer)
      throw bad_input("sparse initializers are not supported").remedy("store them densely");
  }
  return graph;
}

void decode_opset(std::string_view message, int64_t& standard_opset) {
  enum { domain = 1, version };
  bool standard = true;
  int64_t opset = 0;
  for (Fields field(message); field.next();) {
    if (field.number() == domain) standard = is_standard(field.bytes());
    if (field.number() == version) opset = field.integer();
  }
  if (standard) standard_opset = opset;
}

void decode_function(std::string_view message, ModelProto& model) {
  enum { name = 1, input = 4, output, node = 7, opset_import = 9, domain, attribute_proto };
  enum { overload = 13 };
  FunctionProto function;
  GraphProto& body = function.body;
  std::string_view op, op_domain, op_overload;
  for (Fields field(message); field.next();) {
    // clang-format off
    switch (field.number()) {
      case name:            op = field.bytes(); break;
      case domain:          op_domain = field.bytes(); break;
      case overload:        op_overload = field.bytes(); break;
      case input:           body.inputs.emplace_back().port.name = field.bytes(); break;
      case output:          body.outputs.emplace_back().port.name = field.bytes(); break;
      case node:            body.nodes.push_back(decode_node(field.bytes(), 0)); break;
      case opset_import:    decode_opset(field.bytes(), function.opset); break;
      case attribute_proto: function.defaults.push_back(decode_attribute(field.bytes(), 0)); break;
    }
    // clang-format on
  }
  model.functions[{qualified(op_domain, op), std::string(op_overload)}] = std::move(function);
}

}  // namespace

ModelProto decode(std::string_view bytes) {
  enum { graph = 7, opset_import, functions = 25 };
  ModelProto model;
  bool has_graph = false;
  bool has_opsets = false;
  std::string fault;
  try {
    for (Fields field(bytes); field.next();) {
      if (field.number() == graph) model.graph = decode_graph(field.bytes(), 0);
      if (field.number() == opset_import) decode_opset(field.bytes(), model.opset);
      if (field.number() == functions) decode_function(field.bytes(), model);
      has_graph |= field.number() == graph;
      has_opsets |= field.number() == opset_import;
    }
    if (has_graph && has_opsets) return model;
    fault = sformat("truncated or incomplete: it has no {}", has_graph ? "opset" : "graph");
  } catch (const protozero::end_of_buffer_exception&) {
    fault =
        sformat("truncated or damaged: a field runs past the end of its {} bytes", bytes.size());
  } catch (const protozero::exception&) {
    fault = "damaged: a field is malformed";
  }
  // ONNX has no signature, but writers put the field `ir_version` first.
  if (!has_graph && !bytes.starts_with('\x08'))
    throw bad_input("it is not an ONNX model").remedy("export the model as a .onnx file");
  throw bad_input("it is {}", fault).remedy("download or export it again");
}

}  // namespace graft::onnx
