// One row for each op that ONNX can express. A composite without one is decomposed.
#include "export/onnx_forms.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "ops/contraction.h"
#include "ops/conv_transpose.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/norm.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/serial.h"

namespace graft::exporting {
namespace {

/// One node being written.
struct Call {
  const Node& node;
  const Names& x;       ///< Its operands.
  std::string_view op;  ///< The ONNX op that its row names.
  Message& out;
  Sizes& sizes;
  Names results;  ///< For `alike`. Without any, one is made up.

  Name operator()(std::string_view type, const Names& operands, const Attributes& how = {}) const {
    return out.node(type, operands, how);
  }
  Name number(DType dtype, double value) const {
    return out.initializer(tensor_of(dtype, {}, {value}));
  }
  Name integer(DType dtype, Wide value) const {
    return out.initializer(tensor_of_integers(dtype, {}, {static_cast<int64_t>(value)}));
  }
  Name list(const Ints& numbers) const { return sizes.list(shape_of(numbers)); }
  const Shape& shape(size_t operand) const { return node.operands[operand].shape(); }
  Name cast(const Name& value, DType from, DType to) const {
    return from == to ? value : out.node("Cast", {value}, {{"to", element_type(to)}});
  }
  Name stretched(const Name& value, const Shape& from, const Shape& to) const {
    return from == to ? value : out.node("Expand", {value, sizes.list(to)});
  }
  Name indices(size_t operand) const {
    const DType dtype = node.operands[operand].dtype();
    return cast(x[operand], dtype, dtype == DType::i32 ? dtype : DType::i64);
  }
  /// For an attribute.
  Ints fixed(const Shape& amounts) const {
    demand(is_static(sizes.bound(amounts)), "padding that varies");
    return evaluate(sizes.bound(amounts));
  }
  void demand(bool holds, std::string_view otherwise) const {
    if (!holds) throw failure("ONNX has no {} with {}", node.op->name, otherwise);
  }
};

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// With the same operands, and attributes of the same names.
Name alike(const Call& c) {
  Attributes attributes;
  for (size_t i = 0; i < c.node.attrs.size(); ++i) {
    const std::string_view name = c.node.op->attributes[i].first;
    const Attr& attr = c.node.attrs[i];
    if (const auto* integer = std::get_if<int64_t>(&attr)) attributes.push_back({name, *integer});
    if (const auto* real = std::get_if<double>(&attr)) attributes.push_back({name, *real});
    if (const auto* list = std::get_if<Ints>(&attr)) attributes.push_back({name, *list});
  }
  return c.out.node(c.op, c.x, attributes, c.results);
}

// ---- Elementwise ----

/// ONNX does not say what becomes of a float that an integer cannot hold.
Name cast(const Call& c) {
  const DType from = c.node.operands[0].dtype();
  const DType to = c.node.type().dtype;
  if (!is_float(from) || !is_integer(to)) return c.cast(c.x[0], from, to);
  const DType real = std::max(from, DType::f32);
  const auto past = static_cast<double>(highest(to) + 1);
  const double top = std::floor(real == DType::f32 ? std::nextafter(static_cast<float>(past), 0.0F)
                                                   : std::nextafter(past, 0.0));
  const Name x = c.cast(c.x[0], from, real);
  const Name limit = c.number(real, top);
  const Name number = c("Where", {c("IsNaN", {x}), c.number(real, 0), x});
  const Name y =
      c.cast(c("Clip", {number, c.number(real, static_cast<double>(lowest(to))), limit}), real, to);
  if (static_cast<Wide>(top) == highest(to)) return y;
  return c("Where", {c("Greater", {x, limit}), c.integer(to, highest(to)), y});
}

/// Integers may trap when divided by 0 or -1. So those are lifted to 1, and then multiplied by.
/// Compilers lack a Where of narrow integers.
Name quotient(const Call& c) {
  const DType dtype = c.node.type().dtype;
  if (is_float(dtype)) return c("Div", c.x);
  auto is = [&](int divisor) {
    return c.cast(c("Equal", {c.x[1], c.integer(dtype, divisor)}), DType::boolean, dtype);
  };
  Name lift = is(0);
  if (is_signed_integer(dtype)) lift = c("Add", {lift, c("Mul", {is(-1), c.integer(dtype, 2)})});
  const Name safe = c("Div", {c.x[0], c("Add", {c.x[1], lift})});
  return c("Mul", {safe, c("Sub", {c.integer(dtype, 1), lift})});
}

Name remainder(const Call& c) {
  if (is_float(c.node.type().dtype)) return c("Mod", c.x, {{"fmod", int64_t{1}}});
  return c("Sub", {c.x[0], c("Mul", {quotient(c), c.x[1]})});
}

/// ONNX allows a Where of booleans, but few compilers have it.
Name select(const Call& c) {
  if (c.node.type().dtype != DType::boolean) return c("Where", c.x);
  return c("Or", {c("And", {c.x[0], c.x[1]}), c("And", {c("Not", {c.x[0]}), c.x[2]})});
}

Name clamp(const Call& c) {
  c.demand(c.shape(1).empty() && c.shape(2).empty(), "limits that are not scalars");
  return c("Clip", c.x);
}

// ---- Movement ----

Name reshaped(const Call& c, const Name& x, const Shape& shape) {
  // Unless it is told otherwise, Reshape takes a 0 to mean the operand's size.
  const bool may_be_empty = std::ranges::any_of(
      c.sizes.bound(shape), [](const Size& size) { return !size.is_constant() || size == 0; });
  return c("Reshape", {x, c.sizes.list(shape)},
           may_be_empty ? Attributes{{"allowzero", int64_t{1}}} : Attributes{});
}

Name reshape(const Call& c) { return reshaped(c, c.x[0], c.node.type().shape); }
Name broadcast(const Call& c) { return c.stretched(c.x[0], c.shape(0), c.node.type().shape); }
Name transpose(const Call& c) { return c(c.op, c.x, {{"perm", c.node.as<Transpose>().order}}); }

Name slice(const Call& c) {
  const auto [all_starts, lengths, all_steps] = c.node.as<Slice>();
  Shape starts, ends;
  Ints axes, steps;
  for (int64_t axis = 0; axis < std::ssize(lengths); ++axis) {
    const Size& size = c.shape(0)[axis];
    const int64_t step = all_steps[axis];
    if (all_starts[axis] == 0 && lengths[axis] == size && step == 1) continue;
    c.demand(step != 0, "a step of 0");
    starts.push_back(all_starts[axis]);
    // Going backward, the end may lie before element 0, which only a count from the back can say.
    ends.push_back(all_starts[axis] + lengths[axis] * step - (step < 0 ? size : 0));
    axes.push_back(axis);
    steps.push_back(step);
  }
  if (axes.empty()) return c.x[0];
  return c(c.op, {c.x[0], c.sizes.list(starts), c.sizes.list(ends), c.list(axes), c.list(steps)});
}

Name pad(const Call& c) {
  const auto [before, after] = c.node.as<Pad>();
  return c(c.op, {c.x[0], c.sizes.list(joined(before, after)), c.x[1]});
}

Name range(const Call& c, const Size& count, int64_t step) {
  return c("Range", {c.sizes.scalar(0), c.sizes.scalar(count * step), c.sizes.scalar(step)});
}

Name iota(const Call& c) { return range(c, c.node.type().dim(0), 1); }

Name sizes(const Call& c) {
  const Name list = c.sizes.list(c.node.as<SizeList>().contents);
  return c.cast(reshaped(c, list, c.node.type().shape), DType::i64, c.node.type().dtype);
}

/// Each gather turns an axis into a position and a tap. The taps then move to the end.
Name windows(const Call& c) {
  const auto [kernel, strides, dilations] = c.node.as<Windows>();
  const int64_t lead = std::ssize(c.shape(0)) - std::ssize(kernel);
  Ints order = Layout().order(static_cast<int>(lead));
  Ints taps;
  Name x = c.x[0];
  for (int64_t i = 0; i < std::ssize(kernel); ++i) {
    const Name starts = range(c, c.node.type().dim(lead + i), strides[i]);
    const Name picks =
        c("Add", {c("Unsqueeze", {starts, c.list({1})}), range(c, kernel[i], dilations[i])});
    x = c("Gather", {x, picks}, {{"axis", lead + 2 * i}});
    order.push_back(lead + 2 * i);
    taps.push_back(lead + 2 * i + 1);
  }
  return kernel.size() < 2 ? x : c("Transpose", {x}, {{"perm", joined(order, taps)}});
}

// ---- Picking and ordering ----

Name gather(const Call& c) {
  const int64_t axis = c.node.as<Gather>().axis;
  const Shape& result = c.node.type().shape;
  Shape line(result.size(), 1);
  line[axis] = result[axis];
  if (c.shape(1) == line)
    return c("Gather", {c.x[0], c("Reshape", {c.indices(1), c.list({-1})})}, {{"axis", axis}});
  Shape table = result;
  table[axis] = c.shape(0)[axis];
  return c("GatherElements",
           {c.stretched(c.x[0], c.shape(0), table), c.stretched(c.indices(1), c.shape(1), result)},
           {{"axis", axis}});
}

Name scatter(const Call& c) {
  const auto [axis, combine] = c.node.as<Scatter>();
  c.demand(combine == "replace" || combine == "add" || combine == "mul", combine);
  return c(c.op, {c.x[0], c.stretched(c.indices(1), c.shape(1), c.shape(2)), c.x[2]},
           {{"axis", axis}, {"reduction", combine == "replace" ? "none" : combine}});
}

Name scan(const Call& c) {
  const auto [axis, combine] = c.node.as<Scan>();
  c.demand(combine == "add", combine);
  return c(c.op, {c.x[0], c.sizes.scalar(axis)});
}

Name sort(const Call& c) {
  const auto [axis, descending, count] = c.node.as<Sort>();
  return c.out.node(c.op, {c.x[0], c.sizes.list(count)}, {{"axis", axis}, {"largest", descending}},
                    {c.out.fresh_name(), c.out.fresh_name()});
}

Name sum(const Call& c) { return c(c.op, {c.x[0], c.list(c.node.as<Reduce>().axes)}); }

// ---- Layers ----

Name conv(const Call& c) {
  const Conv how = c.node.as<Conv>();
  Name x = c.x[0];
  Shape pads = joined(how.before, how.after);
  if (!is_static(c.sizes.bound(pads))) {
    const Shape none = {0, 0};
    x = c("Pad", {x, c.sizes.list(joined(joined(none, how.before), joined(none, how.after)))});
    std::ranges::fill(pads, 0);
  }
  return c(c.op, {x, c.x[1]},
           {{"kernel_shape", evaluate({c.shape(1).begin() + 2, c.shape(1).end()})},
            {"strides", how.strides},
            {"dilations", how.dilations},
            {"pads", c.fixed(pads)},
            {"group", how.groups}});
}

Name conv_transpose(const Call& c) {
  const auto how = c.node.as<ConvTranspose>();
  Ints after = c.fixed(how.after);
  Ints extra;
  for (size_t i = 0; i < after.size(); ++i) {
    after[i] += extra.emplace_back(std::max<int64_t>(-after[i], 0));
    c.demand(extra[i] < how.strides[i], "a whole stride of zeros at the end");
  }
  return c(c.op, c.x,
           {{"kernel_shape", evaluate({c.shape(1).begin() + 2, c.shape(1).end()})},
            {"strides", how.strides},
            {"dilations", how.dilations},
            {"pads", joined(c.fixed(how.before), after)},
            {"output_padding", extra},
            {"group", how.groups}});
}

/// An overhang is written as padding, since compilers disagree about `ceil_mode`.
Ints trailing_padding(const Call& c, const Pool& how) {
  c.demand(c.shape(0).size() == how.kernel.size() + 2, "other than two leading axes");
  Shape after = how.after;
  for (size_t i = 0; i < after.size() && how.ceil != 0; ++i)
    after[i] = (c.node.type().shape[i + 2] - 1) * how.strides[i] +
               (how.kernel[i] - 1) * how.dilations[i] + 1 - how.before[i] - c.shape(0)[i + 2];
  Ints amounts = c.fixed(after);
  for (int64_t& amount : amounts) amount = std::max<int64_t>(amount, 0);
  return amounts;
}

Name pool(const Call& c, const Pool& how, Attribute more) {
  const Ints pads = joined(c.fixed(how.before), trailing_padding(c, how));
  for (size_t i = 0; i < pads.size(); ++i)
    c.demand(pads[i] < how.kernel[i % how.kernel.size()], "padding as wide as its window");
  return c(
      c.op, c.x,
      {{"kernel_shape", how.kernel}, {"strides", how.strides}, {"pads", pads}, std::move(more)});
}

Name max_pool(const Call& c) {
  const auto how = c.node.as<Pool>();
  return pool(c, how, {"dilations", how.dilations});
}

Name average_pool(const Call& c) {
  const auto how = c.node.as<Pool>();
  const int64_t count_padding = std::get<int64_t>(c.node.attrs.back());
  c.demand(how.dilations == Ints(how.kernel.size(), 1), "dilations");
  c.demand(count_padding == 0 ||
               std::ranges::equal(trailing_padding(c, how), c.fixed(how.after), std::less_equal()),
           "padding that counts and an overhang that does not");
  return pool(c, how, {"count_include_pad", count_padding});
}

Name layer_norm(const Call& c) {
  const auto [axis, epsilon] = c.node.as<LayerNorm>();
  const Shape normalised(c.shape(0).begin() + axis, c.shape(0).end());
  Names operands = c.x;
  for (size_t i = 1; i < operands.size(); ++i) {
    c.demand(c.shape(i).size() <= normalised.size(), "a scale or bias over other axes");
    operands[i] = c.stretched(operands[i], c.shape(i), normalised);
  }
  return c(c.op, operands, {{"axis", axis}, {"epsilon", epsilon}});
}

// ---- The table ----

using TypeSet = uint32_t;

template <class... DTypes>
constexpr TypeSet set_of(DTypes... dtypes) {
  return ((1U << static_cast<int>(dtypes)) | ...);
}

using enum DType;
constexpr TypeSet ieee = set_of(f16, f32, f64);
constexpr TypeSet floats = ieee | set_of(bf16);
constexpr TypeSet with_sign = floats | set_of(i8, i16, i32, i64);
constexpr TypeSet wide = floats | set_of(i32, i64, u32, u64);
constexpr TypeSet numbers = with_sign | set_of(u8, u16, u32, u64);
constexpr TypeSet any = numbers | set_of(boolean);

struct Form {
  std::string_view op;
  std::string_view onnx_op;
  TypeSet types;  ///< Of the first operand.
  Name (*write)(const Call&) = alike;
};

// clang-format off
constexpr Form forms[] = {
    {"copy",           "Identity",           any},
    {"cast",           "Cast",               any,      cast},
    {"neg",            "Neg",                with_sign},
    {"abs",            "Abs",                numbers},
    {"sqrt",           "Sqrt",               floats},
    {"exp",            "Exp",                floats},
    {"log",            "Log",                floats},
    {"erf",            "Erf",                floats},
    {"tanh",           "Tanh",               floats},
    {"sin",            "Sin",                ieee},
    {"cos",            "Cos",                ieee},
    {"floor",          "Floor",              floats},
    {"ceil",           "Ceil",               floats},
    {"round",          "Round",              ieee},
    {"add",            "Add",                numbers},
    {"sub",            "Sub",                numbers},
    {"mul",            "Mul",                numbers},
    {"div",            "Div",                numbers,  quotient},
    {"rem",            "Mod",                numbers,  remainder},
    {"pow",            "Pow",                floats},
    {"maximum",        "Max",                numbers},
    {"minimum",        "Min",                numbers},
    {"and",            "And",                set_of(boolean)},
    {"or",             "Or",                 set_of(boolean)},
    {"xor",            "Xor",                set_of(boolean)},
    {"equal",          "Equal",              any},
    {"less",           "Less",               numbers},
    {"less_equal",     "LessOrEqual",        numbers},
    {"select",         "Where",              any,      select},

    {"reshape",        "Reshape",            any,      reshape},
    {"transpose",      "Transpose",          any,      transpose},
    {"broadcast",      "Expand",             any,      broadcast},
    {"slice",          "Slice",              any,      slice},
    {"concat",         "Concat",             any},
    {"pad",            "Pad",                any,      pad},
    {"windows",        "Gather",             any,      windows},
    {"iota",           "Range",              any,      iota},
    {"sizes",          "Shape",              any,      sizes},
    {"gather",         "Gather",             any,      gather},
    {"scatter",        "ScatterElements",    any,      scatter},
    {"scan",           "CumSum",             wide,     scan},
    {"sort",           "TopK",               numbers & ~set_of(bf16), sort},

    {"reduce_sum",     "ReduceSum",          wide,     sum},
    {"reduce_product", "ReduceProd",         wide},
    {"reduce_max",     "ReduceMax",          wide | set_of(i8, u8)},
    {"reduce_min",     "ReduceMin",          wide | set_of(i8, u8)},
    {"matmul",         "MatMul",             wide},
    {"conv",           "Conv",               ieee,     conv},

    {"relu",           "Relu",               with_sign},
    {"clamp",          "Clip",               numbers,  clamp},
    {"sigmoid",        "Sigmoid",            floats},
    {"mean",           "ReduceMean",         floats},
    {"softmax",        "Softmax",            floats},
    {"log_softmax",    "LogSoftmax",         floats},
    // Its statistics are at most f32.
    {"layer_norm",     "LayerNormalization", floats & ~set_of(f64), layer_norm},
    {"batch_norm",     "BatchNormalization", floats},
    {"max_pool",       "MaxPool",            ieee | set_of(i8, u8), max_pool},
    {"average_pool",   "AveragePool",        ieee,     average_pool},
    {"conv_transpose", "ConvTranspose",      ieee,     conv_transpose},
};
// clang-format on

}  // namespace

Name write_node(const Node& node, const Names& operands, Message& out, Sizes& sizes,
                const Name& wish) {
  const Form* form = std::ranges::find(forms, node.op->name, &Form::op);
  if (form == std::end(forms)) throw failure("ONNX has no form for {}", node.op->name);
  const DType dtype = node.operands.empty() ? node.type().dtype : node.operands[0].dtype();
  if ((form->types & set_of(dtype)) == 0)
    throw failure("ONNX has no {} of {}", node.op->name, dtype);
  const Names results = form->write == alike && !wish.empty() ? Names{wish} : Names();
  return form->write({node, operands, form->onnx_op, out, sizes, results});
}

}  // namespace graft::exporting
