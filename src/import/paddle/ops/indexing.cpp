// Ops that read or write a part of a tensor: a slice, or the elements that indices pick.
#include "import/onnx/ops/sequence.h"
#include "import/paddle/ops/common.h"
#include "ops/gather.h"
#include "ops/reduce.h"
#include "ops/serial.h"

namespace graft::paddle {
namespace {

/// The operands from `first` on are the starts, the ends and any steps.
Value cut(Call& c, Value x, size_t first) {
  const Shape starts = sizes_at(c, first);
  const Shape ends = sizes_at(c, first + 1);
  const Shape steps = c.has(first + 2) ? sizes_at(c, first + 2) : Shape(starts.size(), 1);
  check_length("steps", steps, ends.size());
  Values inputs = {x};
  for (const Shape& list : {starts, ends, shape_of(c.integers("axes")), steps})
    inputs.push_back(size_list(c.graph(), list));
  return as_onnx(c, "Slice", inputs);
}

/// Going backward, Paddle 2 takes an end of -1 for the place before the first element. The operands
/// are the ends and the steps.
Value old_ends(Call& c) {
  Shape ends = sizes_at(c, 0);
  const Shape steps = sizes_at(c, 1);
  for (size_t i = 0; i < std::min(ends.size(), steps.size()); ++i)
    if (ends[i] == -1 && c.symbols().less(steps[i], 0)) ends[i] = INT64_MIN;
  return size_list(c.graph(), ends);
}

Item sliced(Call& c) {
  const Ints dropped = c.integers("decrease_axis", Ints());
  if (std::holds_alternative<Value>(c.item(0))) return squeeze(cut(c, c[0], 1), dropped);
  if (dropped.empty()) throw unsupported("a slice of an array");
  c.ignore(2);
  const Value position = std::holds_alternative<Value>(c.item(1)) ? c[1] : list_at(c, 1)[0];
  return onnx::element_of(c, onnx::sequence_input(c, 0), reshape(cast(position, DType::i64), {}));
}

/// Stretches `x` to a shape, before which it may have more axes of size 1.
Value fitted(Value x, const Shape& shape) {
  return broadcast(squeeze(x, axes_between(0, x.rank() - std::ssize(shape))), shape);
}

Value with_slice(Call& c, Value update, size_t bounds) {
  const Value x = c[0];
  Value places = cut(c, reshape(iota(c.graph(), x.type().count()), x.shape()), bounds);
  // New axes are counted among the dropped ones too.
  const Ints added = c.integers("none_axes", Ints());
  Ints dropped = c.integers("decrease_axes", Ints());
  normal_axes(dropped, x.rank() + static_cast<int>(added.size()));  // Refuses one out of range.
  for (int64_t& axis : dropped)
    for (const int64_t before : added) axis += before <= axis ? 1 : 0;
  places = squeeze(unsqueeze(places, added), dropped);
  update = flattened(fitted(cast(update, x.dtype()), places.shape()));
  return reshape(scatter(flattened(x), flattened(places), update, 0), x.shape());
}

Value old_set_value(Call& c) {
  c.ignore("dtype");
  if (c.has(1)) c.ignore("shape");
  return with_slice(c, c.has(1) ? c[1] : listed_values(c, c[0].dtype()), 2);
}

/// Paddle takes a column for a list.
Value index_list(Value indices) { return indices.rank() == 2 ? squeeze(indices, {1}) : indices; }

Value looked_up(Call& c) {
  const Value rows = take(c[1], c[0], 0);
  const int64_t padding = c.integer("padding_idx", -1);
  if (padding < 0) return rows;
  return select(unsqueeze(equal(c[0], static_cast<double>(padding)), {-1}), 0, rows);
}

Value scattered_rows(Call& c) {
  const Value x = c[0], rows = along(flattened(c[1]), 0, x.rank());
  const Value updates = c[1].rank() == 0 ? unsqueeze(c[2], {0}) : c[2];
  if (c.flag("overwrite", true)) return scatter(x, rows, updates, 0);
  return scatter(scatter(x, rows, scalar_like(x, 0), 0), rows, updates, 0, "add");
}

Value put_along_axis(Call& c) {
  if (!c.flag("include_self", true)) throw unsupported("include_self=False");
  const std::string_view how = c.choice("reduce", {"assign", "add", "mul", "multiply"});
  return as_onnx(
      c, "ScatterElements", {c[0], c[1], broadcast(c[2], c[1].shape())},
      {{"axis", c.integer("axis")}, {"reduction", how == "assign" ? "none" : how.substr(0, 3)}});
}

Value put_at(Call& c) {
  const Value x = c[0];
  Values indices = list_at(c, 1);
  Value places;
  if (indices.size() == 1 && indices[0].dtype() == DType::boolean) {
    places = swap_axes(as_onnx(c, "NonZero", indices), 0, 1);
  } else {
    for (Value& index : indices) {
      if (index.dtype() == DType::boolean) throw unsupported("a mask beside other indices");
      index = cast(index, DType::i64);
    }
    indices = broadcast_together(indices);
    for (Value& index : indices) index = unsqueeze(index, {-1});
    places = concat(indices, -1);
  }
  const int64_t depth = c.symbols().specialise(places.dim(-1));
  check::rank_at_least(x.type(), static_cast<int>(depth));
  const Shape shape = joined(dims(places, 0, places.rank() - 1), dims(x, depth, x.rank()));
  return as_onnx(c, "ScatterND", {x, places, fitted(cast(c[2], x.dtype()), shape)},
                 {{"reduction", c.flag("accumulate") ? "add" : "none"}});
}

Value masked(Call& c) {
  const Values both = broadcast_together({c[0], c[1]});
  return as_onnx(c, "Compress", {both[0], flattened(both[1])});
}

Value one_hot(Call& c) {
  c.ignore("allow_out_of_range");
  const Value classes = iota(c.graph(), c.size(1));
  return cast(equal(unsqueeze(cast(c[0], DType::i64), {-1}), classes), result_type(c, DType::f32));
}

Value sequence_mask(Call& c) {
  const Value lengths = cast(c[0], DType::i64);
  Size longest = c.size(1);
  if (c.symbols().less(longest, 0))
    longest =
        c.size_of(c.once([&] { return Values{maximum(max(flattened(lengths), {0}), 0)}; })[0]);
  const Value mask = less(iota(c.graph(), longest), unsqueeze(lengths, {-1}));
  return cast(mask, result_type(c, DType::i64, "out_dtype"));
}

/// The operands are the sorted numbers, and those to place among them.
Value places_among(Call& c) {
  const Value sorted = c[0].rank() > 1 ? unsqueeze(c[0], {-2}) : c[0], x = unsqueeze(c[1], {-1});
  const Value is_past = c.flag("right") ? ~less(x, sorted) : ~less_equal(x, sorted);
  return squeeze(sum(cast(is_past, c.flag("out_int32") ? DType::i32 : DType::i64), {-1}), {-1});
}

/// With the first position of each, the inverse, and the counts.
Values distinct_elements(Call& c) {
  for (const char* idle : {"return_index", "return_inverse", "return_counts", "is_sorted"})
    c.ignore(idle);
  const Ints axis = c.integers("axis", Ints());
  Values all = axis.empty() ? as_onnx(c, "Unique", {c[0]}, {}, 4)
                            : as_onnx(c, "Unique", {c[0]}, {{"axis", axis[0]}}, 4);
  for (Value& x : std::span(all).subspan(1)) x = cast(x, result_type(c, DType::i64));
  return all;
}

Value added_at(Call& c) {
  const int axis = normal_axis(c.integer("axis", 0), c[0].rank());
  const Value rows = unsqueeze(along(c[1], axis, c[0].rank()), axes_between(0, axis));
  return scatter(c[0], rows, c[2], axis, "add");
}

// clang-format off
constexpr Row table[] = {
    {"graft.old_ends",  old_ends},
    {"slice",           sliced,
     "Input StartsTensor|StartsTensorList[]|starts EndsTensor|EndsTensorList[]|ends"},
    {"strided_slice",   sliced,
     "Input StartsTensor|StartsTensorList[]|starts EndsTensor|EndsTensorList[]|ends "
     "StridesTensor|StridesTensorList[]|strides"},
    {"set_value",             [](Call& c) { return with_slice(c, listed_values(c, c[0].dtype()), 1); }, ":"},
    {"set_value_with_tensor", [](Call& c) { return with_slice(c, c[1], 2); }},
    {"",                old_set_value,
     "set_value: Input ValueTensor StartsTensorList[]|starts EndsTensorList[]|ends "
     "StepsTensorList[]|steps"},

    {"gather",          [](Call& c) { return take(c[0], index_list(c[1]), c.has(2) ? integer_at(c, 2) : 0); },
                        "X Index Axis|axis"},
    {"index_select",    [](Call& c) { return take(c[0], index_list(c[1]), c.integer("axis")); },
                        "X Index axis=dim"},
    {"embedding",       looked_up, "lookup_table_v2: Ids W"},
    {"gather_nd",       like<"GatherND">, "X Index"},
    {"index_sample",    [](Call& c) { return gather(c[0], c[1], 1); }, "X Index"},
    {"take_along_axis", [](Call& c) { return as_onnx(c, "GatherElements", c.inputs(), {{"axis", c.integer("axis")}}); },
                        "Input Index axis=Axis -> Result"},
    {"masked_select",   masked, "X Mask -> Y"},
    {"nonzero",         [](Call& c) { return swap_axes(like<"NonZero">(c), 0, 1); },
                        "where_index: Condition"},
    {"one_hot",         one_hot, "one_hot_v2: X depth_tensor|depth"},
    {"sequence_mask",   sequence_mask, "X MaxLenTensor|maxlen -> Y"},
    {"searchsorted",    places_among, "SortedSequence Values"},
    {"unique",          distinct_elements, "X -> Out Indices Index Counts"},

    {"index_add",       added_at, "X Index AddValue"},
    {"scatter",         scattered_rows, "X Ids Updates"},
    {"scatter_nd_add",  [](Call& c) { return as_onnx(c, "ScatterND", c.inputs(), {{"reduction", "add"}}); },
                        "X Index Updates"},
    {"put_along_axis",  put_along_axis,
     "Input Index Value axis=Axis reduce=Reduce include_self=Include_self -> Result"},
    {"index_put",       put_at, "x indices[] value -> out"},
};
// clang-format on

}  // namespace

Rows indexing_ops() { return table; }

}  // namespace graft::paddle
