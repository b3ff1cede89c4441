#include "import/onnx/attributes.h"

#include <algorithm>

#include "import/onnx/tensors.h"

namespace graft::onnx {

using Kind = Attribute::Kind;

Error unsupported(std::string_view what) {
  return bad_input("{} is not supported", what).remedy("export the model without it");
}

Error malformed(const Error& error) {
  return error.remedy("check the model with onnx.checker, and export it again");
}

bool Attributes::has(std::string_view attribute) const {
  return std::ranges::find(attributes_, attribute, &NamedAttribute::name) != attributes_.end();
}

const Attribute& Attributes::read(std::string_view name) {
  const auto found = std::ranges::find(attributes_, name, &NamedAttribute::name);
  if (found == attributes_.end()) throw malformed(bad_input("its attribute '{}' is missing", name));
  read_[found - attributes_.begin()] = true;
  return *found->value;
}

const Attribute& Attributes::read(std::string_view name, Kind kind, std::string_view described) {
  const Attribute& attribute = read(name);
  const auto as_real = [&](Kind each) {
    if (!attribute.is_any_number) return each;
    return each == Kind::integer ? Kind::real : each == Kind::integers ? Kind::reals : each;
  };
  if (as_real(attribute.kind) != as_real(kind) || (kind == Kind::graph && !attribute.graph))
    throw malformed(bad_input("its attribute '{}' must be {}", name, described));
  return attribute;
}

int64_t Attributes::integer(std::string_view attribute, std::optional<int64_t> fallback) {
  if (fallback && !has(attribute)) return *fallback;
  return read(attribute, Kind::integer, "an integer").integers.back();
}

bool Attributes::flag(std::string_view attribute, bool fallback) {
  return integer(attribute, fallback) != 0;
}

double Attributes::real(std::string_view attribute, std::optional<double> fallback) {
  if (fallback && !has(attribute)) return *fallback;
  return read(attribute, Kind::real, "a float").reals.back();
}

Ints Attributes::integers(std::string_view attribute, std::optional<Ints> fallback) {
  if (fallback && !has(attribute)) return std::move(*fallback);
  return read(attribute, Kind::integers, "a list of integers").integers;
}

std::vector<double> Attributes::reals(std::string_view attribute) {
  return read(attribute, Kind::reals, "a list of floats").reals;
}

double Attributes::any_number(std::string_view attribute, double fallback) {
  if (!has(attribute)) return fallback;
  const bool is_whole = read(attribute).kind == Kind::integer;
  return is_whole ? static_cast<double>(integer(attribute)) : real(attribute);
}

const std::string& Attributes::text(std::string_view attribute) {
  return read(attribute, Kind::text, "a string").text;
}

const std::vector<std::string>& Attributes::texts(std::string_view attribute) {
  return read(attribute, Kind::texts, "a list of strings").texts;
}

std::string_view Attributes::choice(std::string_view attribute,
                                    std::initializer_list<std::string_view> choices) {
  if (!has(attribute)) return *choices.begin();
  const std::string& chosen = text(attribute);
  if (std::ranges::find(choices, chosen) == choices.end())
    throw unsupported(sformat("{}='{}'", attribute, chosen))
        .remedy(sformat("use one of {}", join(choices)));
  return chosen;
}

Tensor Attributes::tensor(std::string_view attribute) {
  if (std::optional<Tensor> tensor = as_tensor(read(attribute))) return std::move(*tensor);
  throw malformed(bad_input("its attribute '{}' must be a tensor", attribute));
}

const GraphProto& Attributes::subgraph(std::string_view attribute) {
  return *read(attribute, Kind::graph, "a graph").graph;
}

void Attributes::ignore(std::string_view attribute) {
  for (size_t i = 0; i < attributes_.size(); ++i)
    if (attributes_[i].name == attribute) read_[i] = true;
}

void Attributes::check_all_read() const {
  for (size_t i = 0; i < attributes_.size(); ++i)
    if (!read_[i] && !attributes_[i].value->is_idle)
      throw unsupported(sformat("its attribute '{}'", attributes_[i].name));
}

}  // namespace graft::onnx
