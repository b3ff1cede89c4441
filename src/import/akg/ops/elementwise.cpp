// Ops that work element by element.
#include "ops/elementwise.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "import/akg/call.h"
#include "import/akg/translators.h"
#include "ops/activation.h"
#include "ops/check.h"
#include "ops/movement.h"

namespace graft::akg {
namespace {

/// The operands from `first` on. Floats meet in the wider type, and a whole constant follows them.
Values alike(const Call& call, size_t first = 0) {
  Values values(call.operands().begin() + static_cast<ptrdiff_t>(first), call.operands().end());
  std::optional<DType> common;
  for (const Value x : values)
    if (is_float(x.dtype()) && common != x.dtype())
      common = common ? std::max({*common, x.dtype(), DType::f32}) : x.dtype();
  for (size_t i = 0; common && i < values.size(); ++i)
    if (is_float(values[i].dtype()) || call.slot(first + i).desc.value)
      values[i] = cast(values[i], *common);
  return values;
}

template <const Op& op>
Value plain(Call& call) {
  return elementwise(op, alike(call));
}

template <const Op& op>
Value swapped(Call& call) {
  const Values x = alike(call);
  return elementwise(op, {x[1], x[0]});
}

Value truth(Value x) { return cast(x, DType::boolean); }

Value sum_of_all(Call& call) {
  const Values terms = alike(call);
  Value total = terms[0];
  for (const Value term : std::span(terms).subspan(1)) total = total + term;
  return total;
}

Value sign(Call& call) {
  const Value x = call[0];
  return select(less(0, x), 1, select(less(x, 0), -1, x));
}

Value fast_gelu(Call& call) {
  // A half would round the factor.
  const Value x = is_half(call[0].dtype()) ? cast(call[0], DType::f32) : call[0];
  return x * sigmoid(x * 1.702);
}

/// Kernels look for overflow with this, so a half must not stay wider here. Its bits cannot.
Value is_infinite(Call& call) {
  const Value x = call[0];
  if (!is_half(x.dtype())) return equal(abs(cast(x, std::max(x.dtype(), DType::f32))), HUGE_VAL);
  const Value infinity = bitcast(scalar_like(x, HUGE_VAL), DType::u16);
  return equal(bitcast(x, DType::u16) & 0x7fff, infinity);
}

Value convert(Call& call) {
  // Version 2 gives a number from MindSpore's own list, which the result's type makes needless.
  const std::optional<JsonValue> to = call.find("dst_type");
  if (to && to->is(JsonValue::Kind::string) && read_dtype(*to) != call.result.dtype)
    throw bad_input("it casts to {}, but '{}' is {}", to->text(), call.result.name, call.result)
        .remedy("make the two agree");
  return call[0];
}

Value choose(Call& call) {
  const Values x = alike(call, 1);
  return select(truth(call[0]), x[0], x[1]);
}

Value complex(Call& call) {
  const Shape shape = check::broadcast(call.graph.symbols(), call[0].shape(), call[1].shape());
  auto part = [&](Value x) { return unsqueeze(broadcast(cast(x, DType::f32), shape), {-1}); };
  return concat({part(call[0]), part(call[1])}, -1);
}

template <int which>
Value part(Call& call) {
  return squeeze(slice(call[0], -1, which, 1), {-1});
}

}  // namespace

Translators elementwise_ops() {
  using enum View;
  // clang-format off
  static const Translator table[] = {
      {"Abs",          {1}, elements, plain<op::abs>},
      {"Neg",          {1}, elements, plain<op::neg>},
      {"Sqrt",         {1}, elements, plain<op::sqrt>},
      {"Log",          {1}, elements, plain<op::log>},
      {"Exp",          {1}, elements, plain<op::exp>},
      {"Tanh",         {1}, elements, plain<op::tanh>},
      {"Sign",         {1}, elements, sign},
      {"Rsqrt",        {1}, elements, [](Call& x) { return 1 / sqrt(x[0]); }},
      {"Reciprocal",   {1}, elements, [](Call& x) { return 1 / x[0]; }},
      {"ReLU",         {1}, elements, [](Call& x) { return relu(x[0]); }},
      {"FastGeLU",     {1}, elements, fast_gelu},
      {"Round",        {1}, elements, [](Call& x) { return is_float(x[0].dtype()) ? round(x[0]) : x[0]; }, converts},
      {"Cast",         {1, 1, {"dst_type"}}, elements, convert, converts},

      {"Add",          {2}, elements, plain<op::add>},
      {"TensorAdd",    {2}, elements, plain<op::add>},
      {"Sub",          {2}, elements, plain<op::sub>},
      {"Mul",          {2}, elements, plain<op::mul>},
      {"Div",          {2}, elements, plain<op::div>},
      {"RealDiv",      {2}, elements, plain<op::div>},
      {"Mod",          {2}, elements, plain<op::rem>},
      {"Pow",          {2}, elements, plain<op::pow>},
      {"Maximum",      {2}, elements, plain<op::maximum>},
      {"Minimum",      {2}, elements, plain<op::minimum>},
      {"AddN",         {1, Signature::any}, elements, sum_of_all},

      // Some files declare the result of a comparison as a float.
      {"Equal",        {2}, elements, plain<op::equal>, converts},
      {"NotEqual",     {2}, elements, [](Call& x) { return ~plain<op::equal>(x); }, converts},
      {"Less",         {2}, elements, plain<op::less>, converts},
      {"LessEqual",    {2}, elements, plain<op::less_equal>, converts},
      {"Greater",      {2}, elements, swapped<op::less>, converts},
      {"GreaterEqual", {2}, elements, swapped<op::less_equal>, converts},
      {"IsNan",        {1}, elements, [](Call& x) { return is_nan(x[0]); }, converts},
      {"IsInf",        {1}, elements, is_infinite, converts},
      {"LogicalNot",   {1}, elements, [](Call& x) { return ~truth(x[0]); }, converts},
      {"LogicalAnd",   {2}, elements, [](Call& x) { return truth(x[0]) & truth(x[1]); }, converts},
      {"LogicalOr",    {2}, elements, [](Call& x) { return truth(x[0]) | truth(x[1]); }, converts},
      {"Select",       {3}, elements, choose},

      {"Complex",      {2}, stored, complex, gives_complex},
      {"CReal",        {1}, stored, part<0>, takes_complex},
      {"CImag",        {1}, stored, part<1>, takes_complex},
  };
  // clang-format on
  return table;
}

}  // namespace graft::akg
