// Checked access to a node's inputs.
#include "import/onnx/call.h"

#include <unistd.h>

#include "import/onnx/translate.h"
#include "import/onnx/translators.h"
#include "ops/movement.h"

namespace graft::onnx {

Call::Call(const Instruction& node, Scope& scope)
    : Attributes(node.attributes), node_(node), scope_(scope), inputs_read_(node.inputs.size()) {}

Graph& Call::graph() const { return scope_.graph; }

Lesson* Call::lesson() const { return scope_.lesson; }

bool Call::wants_output(size_t index) const {
  return index < node_.outputs.size() && node_.outputs[index] != absent;
}

bool Call::has(size_t input) const {
  return input < node_.inputs.size() && node_.inputs[input] != absent;
}

std::string_view Call::name(size_t input) const {
  return given_ != nullptr ? "an operand" : scope_.code.variables[node_.inputs[input]].name;
}

Item Call::item(size_t input) {
  if (!has(input)) throw malformed(bad_input("its input {} is missing", input));
  inputs_read_[input] = true;
  return given_ != nullptr ? (*given_)[input] : scope_[node_.inputs[input]];
}

Value Call::operator[](size_t input) {
  const Item found = item(input);
  if (const Value* x = std::get_if<Value>(&found)) return *x;
  throw malformed(bad_input(
      "'{}' must be a tensor, not {}", name(input),
      std::holds_alternative<std::monostate>(found) ? "an empty optional" : "a sequence"));
}

Values Call::inputs() {
  Values values = {(*this)[0]};
  while (values.size() < node_.inputs.size()) values.push_back((*this)[values.size()]);
  return values;
}

Value Call::scalar(size_t input) {
  const Value x = (*this)[input];
  if (!symbols().equal(x.type().count(), 1))
    throw malformed(bad_input("'{}' must be one number, not {}", name(input), x.type()));
  return reshape(x, {});
}

Tensor Call::elements_of(Value x) {
  if (symbols().equal(x.type().count(), 0))
    return {x.dtype(), evaluate(x.shape(), symbols().hints())};
  Values unknowns = unknowns_behind(x);
  if (!unknowns.empty()) throw NotYetKnown{std::move(unknowns)};
  return known_tensor(x).value();
}

Shape Call::sizes_in(Value x) {
  if (std::optional<Shape> contents = known_sizes(x)) return std::move(*contents);
  return shape_of(graft::integers(elements_of(x)));
}

Shape Call::sizes(size_t input) {
  const Value x = (*this)[input];
  if (!is_integer(x.dtype()) || x.rank() > 1)
    throw malformed(bad_input("'{}' must be a list of integers, not {}", name(input), x.type()));
  return sizes_in(x);
}

Size Call::size(size_t input) {
  scalar(input);
  return sizes(input)[0];
}

Tensor Call::known(size_t input) { return elements_of((*this)[input]); }

double Call::number(size_t input) {
  scalar(input);
  return elements<double>(known(input))[0];
}

Shape Call::sizes_of(Value integers) {
  GRAFT_ASSERT(onces_ > 0);
  return sizes_in(integers);
}

Values Call::once(const std::function<Values()>& compute) {
  if (onces_ == scope_.kept.size()) scope_.kept.push_back(compute());
  return scope_.kept[onces_++];
}

Datum draw_entropy(const Ints& /*attributes*/, Data /*arguments*/) {  // NOLINT
  Tensor bits(DType::u64, {});
  if (getentropy(bits.data(), bits.bytes()) != 0) throw failure("the system has no random bits");
  return bits;
}

Value Call::entropy() {
  return once([&]() -> Values { throw NotYetKnown{.call = HostCall{draw_entropy}}; })[0];
}

Item Call::on_host(decltype(HostCall::function) function, Ints attributes, Items arguments) {
  scope_.host_call = {function, std::move(attributes), std::move(arguments)};
  return {};
}

Values Call::delegate(std::string_view op, const Values& inputs,
                      std::vector<NamedAttribute> attributes, size_t count) {
  Instruction other{.origin = node_.origin,
                    .opset = node_.opset,
                    .outputs = Variables(count),
                    .attributes = std::move(attributes)};
  for (const Value x : inputs) other.inputs.push_back(x ? 0 : absent);
  Call inner(other, scope_);
  inner.given_ = &inputs;
  inner.onces_ = onces_;
  const Items items = (*find_translator(op))(inner);
  onces_ = inner.onces_;
  Values results;
  for (size_t i = 0; i < count; ++i) results.push_back(std::get<Value>(items.at(i)));
  return results;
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

void Call::ignore(size_t input) {
  if (has(input)) inputs_read_[input] = true;
}

void Call::check_all_read() const {
  Attributes::check_all_read();
  for (size_t i = 0; i < node_.inputs.size(); ++i)
    if (has(i) && !inputs_read_[i]) throw unsupported(sformat("its input {}, '{}',", i, name(i)));
}

}  // namespace graft::onnx
