#include "export/onnx_message.h"

#include <array>
#include <deque>
#include <protozero/pbf_writer.hpp>

#include "base/format.h"

namespace graft::exporting {
namespace {

using protozero::pbf_writer;

// The first with LayerNormalization. Vendors' compilers lag years behind the standard.
constexpr int64_t opset = 17;
constexpr int64_t ir_version = 8;

// The numbers of the fields, from onnx.proto.
// clang-format off
struct ModelField     { enum { ir_version = 1, producer_name = 2, graph = 7, opset_import = 8 }; };
struct OpsetField     { enum { domain = 1, version = 2 }; };
struct GraphField     { enum { node = 1, name = 2, initializer = 5 }; };
struct NodeField      { enum { input = 1, output = 2, name = 3, op_type = 4, attribute = 5 }; };
struct AttributeField { enum { name = 1, real = 2, integer = 3, text = 4, graph = 6, integers = 8, type = 20 }; };
struct AttributeType  { enum { real = 1, integer = 2, text = 3, graph = 5, integers = 7 }; };
struct TensorField    { enum { dims = 1, data_type = 2, name = 8, raw_data = 9 }; };
struct ValueField     { enum { name = 1, type = 2 }; };
struct TypeField      { enum { tensor_type = 1, elem_type = 1, shape = 2 }; };
struct ShapeField     { enum { dim = 1, dim_value = 1, dim_param = 2 }; };
// clang-format on

void write(pbf_writer out, const Attribute& attribute) {
  out.add_string(AttributeField::name, attribute.name.data(), attribute.name.size());
  if (const auto* integer = std::get_if<int64_t>(&attribute.value)) {
    out.add_enum(AttributeField::type, AttributeType::integer);
    out.add_int64(AttributeField::integer, *integer);
  } else if (const auto* real = std::get_if<double>(&attribute.value)) {
    out.add_enum(AttributeField::type, AttributeType::real);
    out.add_float(AttributeField::real, static_cast<float>(*real));
  } else if (const auto* text = std::get_if<std::string>(&attribute.value)) {
    out.add_enum(AttributeField::type, AttributeType::text);
    out.add_string(AttributeField::text, *text);
  } else if (const auto* body = std::get_if<Body>(&attribute.value)) {
    out.add_enum(AttributeField::type, AttributeType::graph);
    out.add_message(AttributeField::graph, body->bytes);
  } else {
    out.add_enum(AttributeField::type, AttributeType::integers);
    for (const int64_t number : std::get<Ints>(attribute.value))
      out.add_int64(AttributeField::integers, number);
  }
}

/// Not a nested writer, which would leave out the empty shape of a scalar.
std::string shape_message(const std::vector<Axis>& axes) {
  std::string bytes;
  pbf_writer shape(bytes);
  for (const Axis& axis : axes) {
    pbf_writer dim(shape, ShapeField::dim);
    if (const auto* size = std::get_if<int64_t>(&axis)) dim.add_int64(ShapeField::dim_value, *size);
    if (const auto* name = std::get_if<Name>(&axis)) dim.add_string(ShapeField::dim_param, *name);
  }
  return bytes;
}

}  // namespace

int64_t element_type(DType dtype) {
  constexpr std::array numbers = {9, 3, 5, 6, 7, 2, 4, 12, 13, 10, 16, 1, 11};
  return numbers.at(static_cast<size_t>(dtype));
}

struct Message::Writers {
  explicit Writers(std::string& bytes) : model(bytes) {
    model.add_int64(ModelField::ir_version, ir_version);
    model.add_string(ModelField::producer_name, "graft");
    {
      pbf_writer import(model, ModelField::opset_import);
      import.add_string(OpsetField::domain, "");
      import.add_int64(OpsetField::version, opset);
    }
    graph = pbf_writer(model, ModelField::graph);
    graph.add_string(GraphField::name, "main");
  }

  pbf_writer& current() { return bodies.empty() ? graph : bodies.back().out; }

  struct Open {
    std::string bytes;
    pbf_writer out{bytes};
  };

  pbf_writer model, graph;
  std::deque<Open> bodies;
};

Message::Message(std::set<Name> taken, size_t room) : taken_(std::move(taken)) {
  bytes_.reserve(room);
  writers_ = std::make_unique<Writers>(bytes_);
}

Message::~Message() = default;

Name Message::fresh_name() {
  for (;;)
    if (Name name = sformat("v{}", names_made_++); !taken_.contains(name)) return name;
}

Name Message::node(std::string_view op, const Names& operands, const Attributes& attributes,
                   Names results) {
  if (results.empty()) results = {fresh_name()};
  pbf_writer out(writers_->current(), GraphField::node);
  for (const Name& operand : operands) out.add_string(NodeField::input, operand);
  for (const Name& result : results) out.add_string(NodeField::output, result);
  out.add_string(NodeField::name, sformat("{}_{}", op, results.back()));
  out.add_string(NodeField::op_type, op.data(), op.size());
  for (const Attribute& attribute : attributes) write({out, NodeField::attribute}, attribute);
  return results.back();
}

void Message::begin_loop() {
  writers_->bodies.emplace_back().out.add_string(GraphField::name, fresh_name());
}

void Message::end_loop(const Names& operands, const Names& results) {
  Body body{std::move(writers_->bodies.back().bytes)};
  writers_->bodies.pop_back();
  node("Loop", operands, {{"body", std::move(body)}}, results);
}

Name Message::initializer(const Tensor& tensor, Name name) {
  if (name.empty()) name = fresh_name();
  pbf_writer out(writers_->current(), GraphField::initializer);
  for (const int64_t size : tensor.shape()) out.add_int64(TensorField::dims, size);
  out.add_int64(TensorField::data_type, element_type(tensor.dtype()));
  out.add_string(TensorField::name, name);
  if (tensor.count() > 0)
    out.add_bytes(TensorField::raw_data, static_cast<const char*>(tensor.data()), tensor.bytes());
  return name;
}

void Message::declare(Role role, const Name& name, DType dtype, const std::vector<Axis>& axes) {
  pbf_writer value(writers_->current(), static_cast<protozero::pbf_tag_type>(role));
  value.add_string(ValueField::name, name);
  pbf_writer type(value, ValueField::type);
  pbf_writer tensor(type, TypeField::tensor_type);
  tensor.add_int64(TypeField::elem_type, element_type(dtype));
  tensor.add_message(TypeField::shape, shape_message(axes));
}

std::string Message::finish() && {
  writers_.reset();
  return std::move(bytes_);
}

}  // namespace graft::exporting
