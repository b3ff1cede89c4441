// Ops that pick elements by index, or write to them.
#include "import/onnx/ops/common.h"
#include "ops/gather.h"
#include "ops/serial.h"

namespace graft::onnx {
namespace {

Value gather_elements(Call& c) {
  Value x = c[0];
  const Value indices = c[1];
  const int axis = normal_axis(c.integer("axis", 0), x.rank());
  // The indices may cover only a corner of the other axes.
  for (int other = 0; other < x.rank() && indices.rank() == x.rank(); ++other)
    if (other != axis) x = slice(x, other, 0, indices.dim(other));
  return gather(x, indices, axis);
}

/// The axes that the coordinates in the second input span, after `first` others, as one flat axis.
struct Rows {
  Value table;      ///< [first axes..., rows, row]
  Value positions;  ///< [first axes..., picks, 1]
  Shape picks, row;
};

Rows rows_of(Call& c, int64_t first) {
  Graph& graph = c.graph();
  const Value x = c[0];
  const Value indices = cast(c[1], DType::i64);
  check::rank_at_least(indices.type(), 1);
  const int64_t depth = c.symbols().specialise(indices.dim(-1));
  if (first < 0 || first >= indices.rank() || first + depth > x.rank())
    throw bad_input("{} cannot index {} after {} batch axes", c[1].type(), x.type(), first);

  Value position =
      broadcast(size_value(graph, 0), joined(dims(indices, 0, indices.rank() - 1), {1}));
  Value inside = scalar(graph, DType::boolean, 1);
  for (int64_t i = 0; i < depth; ++i) {
    const Value size = size_value(graph, x.dim(first + i));
    const Value index = slice(indices, -1, i, 1);
    position = position * size + select(less(index, 0), index + size, index);
    inside = inside & less_equal(-size, index) & less(index, size);
  }
  // One bad coordinate must fail the run, rather than land in a neighbouring row.
  const Size rows = product(dims(x, first, first + depth));
  position = select(inside, position, size_value(graph, rows));

  const Shape picks = dims(indices, first, indices.rank() - 1);
  const Shape row = dims(x, first + depth, x.rank());
  return {reshape(x, joined(dims(x, 0, first), {rows, product(row)})),
          reshape(position, joined(dims(indices, 0, first), {product(picks), 1})), picks, row};
}

Value gather_nd(Call& c) {
  const int64_t first = c.integer("batch_dims", 0);
  const Rows rows = rows_of(c, first);
  const Value picked = gather(rows.table, rows.positions, first);
  return reshape(picked, joined(joined(dims(picked, 0, first), rows.picks), rows.row));
}

Value scattered(Call& c, Value x, Value indices, Value updates, int64_t axis) {
  const std::string_view how = c.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (how != "mean")
    return scatter(x, indices, updates, axis,
                   how == "none"  ? "replace"
                   : how == "max" ? "maximum"
                   : how == "min" ? "minimum"
                                  : how);
  // The sum need not fit in the type of the mean.
  const DType wide = is_float(x.dtype())            ? DType::f64
                     : is_signed_integer(x.dtype()) ? DType::i64
                                                    : DType::u64;
  const Value one = scalar(c.graph(), wide, 1);
  const Value count = scatter(broadcast(one, x.shape()), indices, one, axis, "add");
  const Value total = scatter(cast(x, wide), indices, cast(updates, wide), axis, "add");
  return cast((is_float(wide) ? total : total - floored_remainder(total, count)) / count,
              x.dtype());
}

Value scatter_nd(Call& c) {
  const Rows rows = rows_of(c, 0);
  const Value updates = reshape(c[2], {product(rows.picks), product(rows.row)});
  return reshape(scattered(c, rows.table, rows.positions, updates, 0), c[0].shape());
}

/// The indices may cover only a corner of the other axes. The rest of `x` stays as it is.
Value scatter_elements(Call& c, Value x) {
  const Value indices = c[1];
  const int axis = normal_axis(c.integer("axis", 0), x.rank());
  for (int other = 0; other < x.rank() && indices.rank() == x.rank(); ++other) {
    const Size& covered = indices.dim(other);
    if (other == axis || c.symbols().equal(covered, x.dim(other))) continue;
    return concat({scatter_elements(c, slice(x, other, 0, covered)),
                   slice(x, other, covered, x.dim(other) - covered)},
                  other);
  }
  return scattered(c, x, indices, c[2], axis);
}

Value update_cache(Call& c) {
  const Value cache = c[0], update = c[1];
  const int axis = normal_axis(c.integer("axis", -2), cache.rank());
  Value at = unsqueeze(positions(update, axis), axes_between(0, axis));
  if (c.has(2)) at = at + along(c[2], 0, cache.rank());
  if (c.choice("mode", {"linear", "circular"}) == "circular")
    at = floored_remainder(at, size_value(c.graph(), cache.dim(axis)));
  return scatter(cache, at, update, axis);
}

Value reverse_sequences(Call& c) {
  const Value x = c[0];
  const int time = normal_axis(c.integer("time_axis", 0), x.rank());
  const int batch = normal_axis(c.integer("batch_axis", 1), x.rank());
  const Value lengths = along(c[1], batch, x.rank());
  const Value at = unsqueeze(positions(x, time), axes_between(0, time));
  return gather(x, select(less(at, lengths), lengths - 1 - at, at), time);
}

Value one_hot(Call& c) {
  Graph& graph = c.graph();
  const int rank = c[0].rank() + 1;
  const int axis = normal_axis(c.integer("axis", -1), rank);
  const Size depth =
      is_float(c[1].dtype()) ? integers(tensor_of(DType::i64, {}, {c.number(1)}))[0] : c.size(1);
  Value indices = unsqueeze(cast(c[0], DType::i64), {axis});
  if (c.opset() >= 11)
    indices = select(less(indices, 0), indices + size_value(graph, depth), indices);
  const Value off_on = reshape(c[2], {2});
  const auto value = [&](int64_t index) { return reshape(slice(off_on, 0, index, 1), {}); };
  return select(equal(indices, along(iota(graph, depth), axis, rank)), value(1), value(0));
}

Value triangle(Call& c) {
  const Value x = c[0];
  check::rank_at_least(x.type(), 2);
  const Value diagonal = positions(x, -1) - positions(x, -2);
  const Value limit = c.has(1) ? c.scalar(1) : size_value(c.graph(), 0);
  return select(c.flag("upper", true) ? less_equal(limit, diagonal) : less_equal(diagonal, limit),
                x, 0);
}

constexpr Translator table[] = {
    {"Gather", [](Call& c) { return take(c[0], c[1], c.integer("axis", 0)); }},
    {"GatherElements", gather_elements},
    {"GatherND", gather_nd},
    {"OneHot", one_hot},
    {"ReverseSequence", reverse_sequences},
    {"Scatter", [](Call& c) { return scatter_elements(c, c[0]); }},
    {"ScatterElements", [](Call& c) { return scatter_elements(c, c[0]); }},
    {"ScatterND", scatter_nd},
    {"TensorScatter", update_cache},
    {"Trilu", triangle},
};

}  // namespace

Translators indexing_ops() { return table; }

}  // namespace graft::onnx
