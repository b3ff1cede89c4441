// Ops that move elements about, as they are stored.
#include <algorithm>

#include "base/error.h"
#include "import/akg/call.h"
#include "import/akg/ops/strided_slice.h"
#include "import/akg/translators.h"
#include "ops/check.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"

namespace graft::akg {
namespace {

Value reshape_to(Call& call) {
  Ints shape = call.integers("shape", call.result.shape);
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    if (std::ranges::count(shape, -1) > 1) throw call.at("shape").mistaken_for("at most one -1");
    *open = 1;
    *open = call[0].type().count().constant() / std::max<int64_t>(count_of(shape), 1);
  }
  return reshape(call[0], shape_of(shape));
}

Value squeeze_axes(Call& call) {
  Ints axes = call.integers("axis", Ints());
  if (axes.empty())
    for (int axis = 0; axis < call[0].rank(); ++axis)
      if (call[0].dim(axis) == 1) axes.push_back(axis);
  return squeeze(call[0], axes);
}

Value broadcast_to(Call& call) {
  Ints shape = call.integers("shape", call.result.shape);
  if (shape.empty()) shape = {1};
  for (int64_t axis = -std::min<int64_t>(call[0].rank(), std::ssize(shape)); axis < 0; ++axis)
    if (shape.end()[axis] == -1) shape.end()[axis] = call[0].dim(axis).constant();
  count_of(shape);  // Refuses a negative size.
  return broadcast(call[0], shape_of(shape));
}

Value tile(Call& call) {
  Ints times = call.integers("multiples"), sizes = evaluate(call[0].shape());
  count_of(times);  // Refuses a negative number.
  const size_t rank = std::max(times.size(), sizes.size());
  for (Ints* list : {&times, &sizes}) list->insert(list->begin(), rank - list->size(), 1);
  Shape once, repeated, joined;
  for (size_t axis = 0; axis < rank; ++axis) {
    once.insert(once.end(), {1, sizes[axis]});
    repeated.insert(repeated.end(), {times[axis], sizes[axis]});
    joined.push_back(Size(times[axis]) * sizes[axis]);
  }
  return reshape(broadcast(reshape(call[0], once), repeated), joined);
}

Value permute(Call& call) {
  const Ints order = call.integers("perm");
  return order.empty() && call.slot(0).desc.no_axes ? call[0] : transpose(call[0], order);
}

/// One amount, 0 or more, for each axis.
Ints amounts(const Call& call, std::string_view attribute) {
  const Ints list = call.integers(attribute, Ints(call[0].shape().size(), 0));
  if (std::ssize(list) != call[0].rank() || std::ranges::min(list) < 0)
    throw call.at(attribute).mistaken_for(sformat("{} amounts, none negative", call[0].rank()));
  return list;
}

Value pad_ends(Call& call) {
  const double fill = call.find("pad_val") ? call.at("pad_val").number() : 0;
  return pad(call[0], scalar_like(call[0], fill), shape_of(amounts(call, "head")),
             shape_of(amounts(call, "tail")));
}

Value unpad(Call& call) {
  const Ints tail = amounts(call, "tail");
  Value x = call[0];
  for (int axis = 0; axis < x.rank(); ++axis) x = slice(x, axis, 0, x.dim(axis) - tail[axis]);
  return x;
}

Value indices_of(Value x) {
  if (!is_integer(x.dtype()))
    throw bad_input("the indices must be integers, not {}", x.type()).remedy("add a Cast");
  return is_signed_integer(x.dtype()) ? x : cast(x, DType::i64);
}

Value one_hot(Call& call) {
  const int axis = normal_axis(call.integer("axis", -1), call[0].rank() + 1);
  const int64_t depth = call.integer("depth");
  if (depth < 0) throw call.at("depth").mistaken_for("a depth of 0 or more");
  Shape along(call[0].shape().size() + 1, 1);
  along[axis] = depth;
  const Value hot = equal(unsqueeze(cast(indices_of(call[0]), DType::i64), {axis}),
                          reshape(iota(call.graph, depth), along));
  auto level = [&](size_t i) { return reshape(cast(call[i], call.result.dtype), {}); };
  return select(hot, level(1), level(2));
}

}  // namespace

Translators shape_ops() {
  using enum View;
  // clang-format off
  static const Translator table[] = {
      {"Reshape",      {1, 1, {"shape"}},     stored, reshape_to, moves},
      {"ExpandDims",   {1, 1, {"axis"}},      stored, [](Call& x) { return unsqueeze(x[0], x.integers("axis")); }, moves},
      {"Squeeze",      {1, 1, {"axis"}},      stored, squeeze_axes, moves},
      {"BroadcastTo",  {1, 1, {"shape"}},     stored, broadcast_to, moves},
      {"Tile",         {1, 1, {"multiples"}}, stored, tile, moves},
      {"Transpose",    {1, 1, {"perm"}},      stored, permute, moves},
      {"PadAkg",       {1},                   stored, pad_ends, moves},
      {"UnPadAkg",     {1},                   stored, unpad, moves},
      {"Gather",       {2, 2, {"axis"}},      stored, [](Call& x) { return take(x[0], indices_of(x[1]), x.integer("axis", 0)); }, moves},
      {"OneHot",       {3, 3, {"depth"}, 1},  stored, one_hot},
      {"Concat",       {1, Signature::any, {"axis"}},       stored, [](Call& x) { return concat(x.operands(), x.integer("axis", 0)); }, moves},
      {"StridedSlice", {1, 1, {"begin", "end", "strides"}}, stored, strided_slice, moves},
  };
  // clang-format on
  return table;
}

}  // namespace graft::akg
