// Checked access to a node's inputs and attributes.
#include "import/onnx/call.h"

#include <algorithm>

#include "import/onnx/tensors.h"
#include "import/onnx/translate.h"
#include "ops/movement.h"

namespace graft::onnx {
namespace {

using Kind = Attribute::Kind;

Error malformed(const Error& error) {
  return error.remedy("check the model with onnx.checker, and export it again");
}

}  // namespace

Error unsupported(std::string_view what) {
  return bad_input("{} is not supported", what).remedy("export the model without it");
}

Call::Call(const NodeProto& node, const Scope& scope)
    : node_(node),
      scope_(scope),
      inputs_read_(node.inputs.size()),
      attributes_read_(node.attributes.size()) {}

Graph& Call::graph() const { return scope_.graph; }
int64_t Call::opset() const { return scope_.opset; }

bool Call::wants_output(size_t index) const {
  return index < node_.outputs.size() && !node_.outputs[index].empty();
}

bool Call::has(size_t input) const {
  return input < node_.inputs.size() && !node_.inputs[input].empty();
}

Value Call::operator[](size_t input) {
  if (!has(input)) throw malformed(bad_input("its input {} is missing", input));
  inputs_read_[input] = true;
  return scope_[node_.inputs[input]];
}

Values Call::inputs() {
  Values values = {(*this)[0]};
  while (values.size() < node_.inputs.size()) values.push_back((*this)[values.size()]);
  return values;
}

Value Call::scalar(size_t input) {
  const Value x = (*this)[input];
  if (!symbols().equal(x.type().count(), 1))
    throw malformed(bad_input("'{}' must be one number, not {}", node_.inputs[input], x.type()));
  return reshape(x, {});
}

Shape Call::sizes(size_t input) {
  const Value x = (*this)[input];
  if (!is_integer(x.dtype()) || x.rank() > 1)
    throw malformed(
        bad_input("'{}' must be a list of integers, not {}", node_.inputs[input], x.type()));
  if (std::optional<Shape> contents = known_sizes(x)) return std::move(*contents);
  return shape_of(graft::integers(known(input)));
}

Size Call::size(size_t input) {
  scalar(input);
  return sizes(input)[0];
}

Tensor Call::known(size_t input) {
  const Value x = (*this)[input];
  if (symbols().equal(x.type().count(), 0))
    return {x.dtype(), evaluate(x.shape(), symbols().hints())};
  if (std::optional<Tensor> tensor = known_tensor(x)) return std::move(*tensor);
  throw bad_input(
      "its input '{}' depends on the data of the model's inputs, but must be known "
      "from their shapes alone",
      node_.inputs[input])
      .remedy("make it a constant, or compute it from shapes");
}

double Call::number(size_t input) {
  scalar(input);
  return elements<double>(known(input))[0];
}

bool Call::has(std::string_view attribute) const {
  return std::ranges::find(node_.attributes, attribute, &Attribute::name) != node_.attributes.end();
}

const Attribute& Call::read(std::string_view name) {
  const auto found = std::ranges::find(node_.attributes, name, &Attribute::name);
  if (found == node_.attributes.end())
    throw malformed(bad_input("its attribute '{}' is missing", name));
  attributes_read_[found - node_.attributes.begin()] = true;
  return *found;
}

const Attribute& Call::read(std::string_view name, Kind kind, std::string_view described) {
  const Attribute& attribute = read(name);
  if (attribute.kind != kind || (kind == Kind::graph && !attribute.graph))
    throw malformed(bad_input("its attribute '{}' must be {}", name, described));
  return attribute;
}

int64_t Call::integer(std::string_view attribute, std::optional<int64_t> fallback) {
  if (fallback && !has(attribute)) return *fallback;
  return read(attribute, Kind::integer, "an integer").integers.back();
}

bool Call::flag(std::string_view attribute, bool fallback) {
  return integer(attribute, fallback) != 0;
}

double Call::real(std::string_view attribute, std::optional<double> fallback) {
  if (fallback && !has(attribute)) return *fallback;
  return read(attribute, Kind::real, "a float").reals.back();
}

Ints Call::integers(std::string_view attribute, std::optional<Ints> fallback) {
  if (fallback && !has(attribute)) return std::move(*fallback);
  return read(attribute, Kind::integers, "a list of integers").integers;
}

std::vector<double> Call::reals(std::string_view attribute) {
  return read(attribute, Kind::reals, "a list of floats").reals;
}

const std::string& Call::text(std::string_view attribute) {
  return read(attribute, Kind::text, "a string").text;
}

const std::vector<std::string>& Call::texts(std::string_view attribute) {
  return read(attribute, Kind::texts, "a list of strings").texts;
}

std::string_view Call::choice(std::string_view attribute,
                              std::initializer_list<std::string_view> choices) {
  if (!has(attribute)) return *choices.begin();
  const std::string& chosen = text(attribute);
  if (std::ranges::find(choices, chosen) == choices.end())
    throw unsupported(sformat("{}='{}'", attribute, chosen))
        .remedy(sformat("use one of {}", join(choices)));
  return chosen;
}

Tensor Call::tensor(std::string_view attribute) {
  if (std::optional<Tensor> tensor = as_tensor(read(attribute))) return std::move(*tensor);
  throw malformed(bad_input("its attribute '{}' must be a tensor", attribute));
}

Values Call::inlined(std::string_view attribute) {
  return Scope(graph(), opset(), &scope_)
      .translate(*read(attribute, Kind::graph, "a graph").graph, {});
}

Shape Call::sizes(std::string_view attribute, size_t input) {
  return has(attribute) ? shape_of(integers(attribute)) : sizes(input);
}

Ints Call::axes(size_t input) {
  Ints axes;
  if (has("axes", input))
    for (const Size& axis : sizes("axes", input)) axes.push_back(symbols().specialise(axis));
  return axes;
}

void Call::ignore(std::string_view attribute) {
  for (size_t i = 0; i < node_.attributes.size(); ++i)
    if (node_.attributes[i].name == attribute) attributes_read_[i] = true;
}

void Call::ignore(size_t input) {
  if (has(input)) inputs_read_[input] = true;
}

void Call::check_all_read() const {
  for (size_t i = 0; i < node_.attributes.size(); ++i)
    if (!attributes_read_[i])
      throw unsupported(sformat("its attribute '{}'", node_.attributes[i].name));
  for (size_t i = 0; i < node_.inputs.size(); ++i)
    if (has(i) && !inputs_read_[i])
      throw unsupported(sformat("its input {}, '{}',", i, node_.inputs[i]));
}

}  // namespace graft::onnx
