// Ops whose results have as many elements as the data decides. Each counts them first, which makes
// the count a size, and then picks them.
#include <algorithm>
#include <cmath>

#include "import/onnx/ops/common.h"
#include "ops/gather.h"
#include "ops/reduce.h"
#include "ops/serial.h"
#include "ops/suppress.h"

namespace graft::onnx {
namespace {

Value ones_where(Value flags) { return cast(flags, DType::i64); }

Value zeros(Graph& graph, const Size& count) { return broadcast(size_value(graph, 0), {count}); }

/// The positions at which a list of booleans is true.
Value true_positions(Call& c, Value list) {
  const Values counted = c.once([&] { return Values{list, sum(ones_where(list), {0})}; });
  const Value flags = counted[0];
  const Size count = c.size_of(counted[1]);
  // The others all go to a spare place at the front.
  const Value places = select(flags, scan(op::add, ones_where(flags), 0), 0);
  const Value placed =
      scatter(zeros(c.graph(), count + 1), places, iota(c.graph(), flags.dim(0)), 0);
  return slice(placed, 0, 1, count);
}

/// For each row-major position in `shape`, its index on `axis`.
Value coordinate(Value positions, std::span<const Size> shape, size_t axis) {
  Graph& graph = positions.graph();
  const Size stride = product(shape.subspan(axis + 1));
  if (stride != 1) positions = positions / size_value(graph, stride);
  return axis == 0 ? positions : positions % size_value(graph, shape[axis]);
}

Value nonzero(Call& c) {
  const Value x = c[0];
  const Value positions = true_positions(c, flattened(cast(x, DType::boolean)));
  if (x.rank() == 0) return broadcast(size_value(c.graph(), 0), {0, positions.dim(0)});
  Values rows;
  for (int axis = 0; axis < x.rank(); ++axis)
    rows.push_back(unsqueeze(coordinate(positions, x.shape(), axis), {0}));
  return concat(rows, 0);
}

Value compress(Call& c) {
  if (c[1].dtype() != DType::boolean || c[1].rank() != 1)
    throw bad_input("its condition must be a list of booleans, not {}", c[1].type());
  return take(c.has("axis") ? c[0] : flattened(c[0]), true_positions(c, c[1]),
              c.integer("axis", 0));
}

/// The order that sorts the rows of a matrix, and which of them then differ from the one before.
Values sorted_runs(Value rows) {
  Graph& graph = rows.graph();
  const Size& count = rows.dim(0);
  const Value position = iota(graph, count);
  Value order = position;
  const int64_t columns = graph.symbols().specialise(rows.dim(1));
  check::unrollable(columns, "columns");
  // Sorting is stable, so the column that is sorted last matters most.
  for (int64_t column = columns - 1; column >= 0; --column)
    order = take(order, sort(take(flattened(slice(rows, 1, column, 1)), order, 0), 0), 0);
  const Value sorted = take(rows, order, 0);
  const Value differs = ~equal(sorted, take(sorted, maximum(position - 1, 0), 0));
  return {order, equal(position, 0) | less(0, flattened(sum(ones_where(differs), {1})))};
}

Values unique(Call& c) {
  Graph& graph = c.graph();
  const Value x = c.has("axis") ? c[0] : flattened(c[0]);
  const int axis = normal_axis(c.integer("axis", 0), x.rank());
  const Size& length = x.dim(axis);
  const Values runs = c.once([&] {
    Ints order = axes_between(0, x.rank());
    std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
    const Value rows = transpose(x, order);
    return sorted_runs(reshape(rows, {length, product(dims(rows, 1, x.rank()))}));
  });
  const Value starts = true_positions(c, runs[1]);
  const Value bounds = concat({starts, sizes(graph, {length}, {1})}, 0);
  Value counts = slice(bounds, 0, 1, starts.dim(0)) - starts;
  Value firsts = take(runs[0], starts, 0);
  Value inverse =
      scatter(zeros(graph, length), runs[0], scan(op::add, ones_where(runs[1]), 0) - 1, 0);
  if (!c.flag("sorted", true)) {
    const Value by_appearance = sort(firsts, 0);
    firsts = take(firsts, by_appearance, 0);
    counts = take(counts, by_appearance, 0);
    inverse = take(sort(by_appearance, 0), inverse, 0);
  }
  return {take(x, firsts, axis), firsts, inverse, counts};
}

/// Each box as its two least and two greatest coordinates.
Value corners(Value boxes, bool is_centred) {
  const Value first = slice(boxes, -1, 0, 2);
  const Value second = slice(boxes, -1, 2, 2);
  if (is_centred) return concat({first - second / 2, first + second / 2}, -1);
  return concat({minimum(first, second), maximum(first, second)}, -1);
}

Value non_max_suppression(Call& c) {
  Symbols& symbols = c.symbols();
  const Value boxes = cast(c[0], DType::f32);
  const Value scores = cast(c[1], DType::f32);
  if (boxes.rank() != 3 || scores.rank() != 3 || !symbols.equal(boxes.dim(2), 4) ||
      !symbols.equal(boxes.dim(0), scores.dim(0)) || !symbols.equal(boxes.dim(1), scores.dim(2)))
    throw bad_input("it needs boxes [batch,n,4] and scores [batch,classes,n], not {} and {}",
                    c[0].type(), c[1].type());
  const Shape lines = dims(scores, 0, 2);
  const Size wanted = c.has(2) ? symbols.max(c.size(2), 0) : 0;
  const Value threshold = c.has(3) ? cast(c.scalar(3), DType::f32) : scalar_like(boxes, 0);
  const Value passes = c.has(4) ? less(cast(c.scalar(4), DType::f32), scores) : ~is_nan(scores);
  const bool is_centred = c.flag("center_point_box");

  // A threshold on the scores leaves few of the boxes, and only those are worth sorting.
  const Values passed = c.once([&] {
    const Value candidates = sum(ones_where(passes), {2});
    return Values{candidates, maximum(max(candidates, {0, 1}), 0)};
  });
  const Size longest = c.has(4) ? c.size_of(passed[1]) : scores.dim(2);
  const Size most = symbols.min(wanted, longest);
  const Values chosen = c.once([&] {
    const Value order = sort(select(passes, scores, -HUGE_VAL), 2, true, longest);
    const Value ranked =
        gather(unsqueeze(corners(boxes, is_centred), {1}), unsqueeze(order, {3}), 2);
    const Value kept = reshape(suppress(reshape(ranked, {product(lines), longest, 4}),
                                        flattened(passed[0]), threshold, most),
                               joined(lines, {most}));
    return Values{flattened(select(less(kept, 0), -1, gather(order, kept, 2)))};
  });

  const Value positions = true_positions(c, less_equal(0, chosen[0]));
  const Shape shape = joined(lines, {most});
  Values columns = {coordinate(positions, shape, 0), coordinate(positions, shape, 1),
                    take(chosen[0], positions, 0)};
  for (Value& column : columns) column = unsqueeze(column, {1});
  return concat(columns, 1);
}

constexpr Translator table[] = {
    {"Compress", compress},
    {"NonMaxSuppression", non_max_suppression},
    {"NonZero", nonzero},
    {"Unique", unique},
};

}  // namespace

Translators selection_ops() { return table; }

}  // namespace graft::onnx
