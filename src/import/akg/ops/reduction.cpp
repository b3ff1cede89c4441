// Reductions, whose axes are those of the stored shape.
#include <algorithm>

#include "import/akg/call.h"
#include "import/akg/padding.h"
#include "import/akg/tiling.h"
#include "import/akg/translators.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace graft::akg {
namespace {

/// A matrix that stays tiled has no more rows and columns than it had.
void inherit_ori_shape(const Desc& operand, Desc& result) {
  if (!operand.ori_shape || result.ori_shape || operand.format != Format::fractal_nz ||
      result.format != Format::fractal_nz)
    return;
  Ints had = *operand.ori_shape, shape = padded_shape(result);
  had.insert(had.begin(), 1);
  for (const int axis : {-2, -1}) shape.end()[axis] = std::min(shape.end()[axis], had.end()[axis]);
  if (stores(result, shape)) result.ori_shape = shape;
}

template <const Op& op>
Value reduction(Call& call) {
  const Slot& x = call.slot(0);
  inherit_ori_shape(x.desc, call.result);
  Ints axes = call.integers("axis", Ints());
  if (axes.empty() && !call.flag("skip_mode")) axes = Layout().order(x.stored.rank());
  auto shaped = [&](Value y) { return call.flag("keep_dims") ? y : squeeze(y, axes); };
  if (!has_padding(x)) return shaped(reduce(op, x.stored, axes));
  // Padding must not take part, and what comes of padding alone is padding again.
  const Value mask = mask_of(x);
  call.mask = shaped(max(mask, axes));
  const Value y = reduce(op, select(less(0, mask), x.stored, op.reducer->identity), axes);
  return select(less(0, call.mask), shaped(y), 0);
}

Value any_positive(Call& call) {
  const Value positive = cast(less(0, call[0]), DType::i32);
  return less(0, max(positive, Layout().order(positive.rank())));
}

}  // namespace

Translators reduction_ops() {
  static const Translator table[] = {
      {"ReduceSum", {1, 1, {"axis"}}, View::stored, reduction<op::reduce_sum>},
      {"ReduceMax", {1, 1, {"axis"}}, View::stored, reduction<op::reduce_max>},
      {"ReduceMin", {1, 1, {"axis"}}, View::stored, reduction<op::reduce_min>},
      {"ElemAny", {1}, View::logical, any_positive, converts},
  };
  return table;
}

}  // namespace graft::akg
