// Ops that pick elements by index.
#include "import/onnx/ops/common.h"
#include "ops/gather.h"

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

/// Flattens the indexed axes into one.
Value gather_nd(Call& c) {
  Graph& graph = c.graph();
  const Value x = c[0];
  const Value indices = cast(c[1], DType::i64);
  check::rank_at_least(indices.type(), 1);
  const int64_t first = c.integer("batch_dims", 0);
  const int64_t depth = c.symbols().specialise(indices.dim(-1));
  if (first < 0 || first >= indices.rank() || depth < 1 || first + depth > x.rank())
    throw bad_input("{} cannot index {} after {} batch axes", c[1].type(), x.type(), first);

  Value position = size_value(graph, 0);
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
  const Value picked =
      gather(reshape(x, joined(dims(x, 0, first), {rows, product(row)})),
             reshape(position, joined(dims(indices, 0, first), {product(picks), 1})), first);
  return reshape(picked, joined(joined(dims(picked, 0, first), picks), row));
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
    {"Trilu", triangle},
};

}  // namespace

Translators indexing_ops() { return table; }

}  // namespace graft::onnx
