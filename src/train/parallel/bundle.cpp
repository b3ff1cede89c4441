#include "train/parallel/bundle.h"

#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft {
namespace {

/// Joins matrices side by side, and cuts the result of `exchange` as they were.
template <class Exchange>
Values side_by_side(const Values& matrices, std::optional<DType> wire, Exchange exchange) {
  const DType dtype = matrices[0].dtype();
  const Value result = exchange(cast(concat(matrices, 1), wire.value_or(dtype)));
  Values parts;
  Size start = 0;
  for (const Value x : matrices)
    parts.push_back(
        cast(slice(result, 1, std::exchange(start, start + x.dim(1)), x.dim(1)), dtype));
  return parts;
}

Values as_rows(Values tensors) {
  for (Value& x : tensors) x = reshape(x, {1, x.type().count()});
  return tensors;
}

}  // namespace

Values all_reduce_together(const Values& terms, const Group& group, std::optional<DType> wire) {
  if (group.size() == 1) return terms;
  Values sums = side_by_side(as_rows(terms), wire, [&](Value x) { return all_reduce(x, group); });
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = reshape(sums[i], terms[i].shape());
  return sums;
}

Values reduce_to_shards(const Values& terms, const Values& earlier, const Group& group,
                        std::optional<DType> wire) {
  Values matrices = as_rows(terms);
  for (size_t i = 0; i < terms.size(); ++i) {
    Value& x = matrices[i];
    const Size length = ceil_div(x.dim(1), group.size());
    x = reshape(extended(x, 1, length * group.size()), {group.size(), length});
    // Added afterwards, it would make the kernels wait for this very collective.
    if (earlier[i])
      x = x + pad(reshape(earlier[i], {1, length}), scalar_like(x, 0), {group.self, 0},
                  {group.size() - 1 - group.self, 0});
  }
  Values shards = side_by_side(matrices, wire, [&](Value x) { return reduce_scatter(x, group); });
  for (Value& x : shards) x = reshape(x, {x.dim(1)});
  return shards;
}

Values gather_shards(const Values& shards, const std::vector<Shape>& shapes, const Group& group) {
  Values wholes =
      as_rows(side_by_side(as_rows(shards), {}, [&](Value x) { return all_gather(x, group); }));
  for (size_t i = 0; i < wholes.size(); ++i)
    wholes[i] = reshape(slice(wholes[i], 1, 0, product(shapes[i])), shapes[i]);
  return wholes;
}

}  // namespace graft
