#include "import/paddle/ops/common.h"

#include "import/onnx/tensors.h"
#include "import/paddle/program.h"

namespace graft::paddle {
namespace {

bool has_channels_last(Call& c) {
  return c.choice("data_format", {"NCHW", "NC", "NCL", "NCW", "NCDHW", "AnyLayout", "NLC", "NWC",
                                  "NHWC", "NDHWC"})[1] != 'C' &&
         c.text("data_format") != "AnyLayout";
}

}  // namespace

Setting::Setting(std::string name, int64_t number)
    : Attribute{.name = std::move(name), .kind = Kind::integer, .integers = {number}} {}
Setting::Setting(std::string name, double number)
    : Attribute{.name = std::move(name), .kind = Kind::real, .reals = {number}} {}
Setting::Setting(std::string name, Ints numbers)
    : Attribute{.name = std::move(name), .kind = Kind::integers, .integers = std::move(numbers)} {}
Setting::Setting(std::string name, std::string_view text)
    : Attribute{.name = std::move(name), .kind = Kind::text, .text = std::string(text)} {}
Setting::Setting(std::string name, std::vector<std::string> texts)
    : Attribute{.name = std::move(name), .kind = Kind::texts, .texts = std::move(texts)} {}

Values as_onnx(Call& c, std::string_view op, const Values& inputs, Settings settings,
               size_t count) {
  std::vector<onnx::NamedAttribute> attributes;
  for (const Setting& setting : settings) attributes.push_back({setting.name, &setting});
  return c.delegate(op, inputs, std::move(attributes), count);
}

Values list_at(Call& c, size_t input) {
  const Item item = c.item(input);
  const Values* list = std::get_if<Values>(&item);
  if (list == nullptr || list->empty())
    throw bad_input("its operand {} must be a list of tensors", input);
  return *list;
}

Shape sizes_at(Call& c, size_t input) {
  if (!c.has(input)) return {};
  const Values parts =
      std::holds_alternative<Value>(c.item(input)) ? Values{c[input]} : list_at(c, input);
  Shape all;
  for (const Value part : parts) {
    const Value whole = c.once([&] { return Values{cast(flattened(part), DType::i64)}; })[0];
    all = joined(all, c.sizes_of(whole));
  }
  return all;
}

Ints integers_at(Call& c, size_t input, std::string_view attribute) {
  if (c.has(attribute)) return graft::integers(c.tensor(attribute));
  Ints all;
  for (const Size& size : sizes_at(c, input)) all.push_back(c.symbols().specialise(size));
  return all;
}

int64_t integer_at(Call& c, size_t input, std::string_view attribute) {
  const Ints all = integers_at(c, input, attribute);
  if (all.size() != 1) throw bad_input("its operand {} must be one integer, not {}", input, all);
  return all[0];
}

Value size_list(Graph& graph, const Shape& contents) {
  return sizes(graph, contents, {std::ssize(contents)});
}

DType result_type(Call& c, DType fallback, std::string_view attribute) {
  const int64_t number = c.integer(attribute, -1);
  return number < 0 ? fallback : onnx::dtype_of(onnx_type(number));
}

Value listed_values(Call& c, DType dtype) {
  std::string_view list = "values";
  for (const std::string_view old :
       {"bool_values", "int32_values", "int64_values", "fp32_values", "fp64_values"})
    if (c.has(old) && c.tensor(old).count() > 0) list = old;
  const Value values = c.graph().constant(c.has(list) ? c.tensor(list) : Tensor(dtype, {0}));
  return reshape(cast(values, dtype), shape_of(c.integers("shape")));
}

Values broadcast_together(Values all) {
  all = broadcastable(std::move(all));
  Shape shape;
  for (const Value x : all) shape = check::broadcast(x.graph().symbols(), shape, x.shape());
  for (Value& x : all) x = broadcast(x, shape);
  return all;
}

Value channels_first(Call& c, Value x) {
  check::rank_at_least(x.type(), 2);
  if (!has_channels_last(c)) return x;
  Ints order = axes_between(0, x.rank());
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return transpose(x, order);
}

Value channels_back(Call& c, Value y) {
  if (!has_channels_last(c)) return y;
  Ints order = axes_between(0, y.rank());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return transpose(y, order);
}

Value dropped_out(Call& c, Value x, Value chance) {
  const Value trains = scalar(c.graph(), DType::boolean, !c.flag("is_test", true));
  return as_onnx(c, "Dropout", {x, chance, trains});
}

}  // namespace graft::paddle
