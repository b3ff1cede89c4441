#include "import/onnx/ops/heads.h"

#include <cmath>

#include "import/onnx/ops/common.h"
#include "ops/attention.h"
#include "ops/contraction.h"
#include "ops/norm.h"

namespace graft::onnx {

Value split_heads(Value x, const Size& heads) {
  if (x.rank() != 3) throw bad_input("it needs 3 axes, but gets {}", x.type());
  return swap_axes(reshape(x, {x.dim(0), x.dim(1), heads, floor_div(x.dim(2), heads)}), 1, 2);
}

Value join_heads(Value x) {
  return reshape(swap_axes(x, 1, 2), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

Mask::Mask(Value queries)
    : keep(scalar(queries.graph(), DType::boolean, 1)), bias(scalar_like(queries, 0)) {}

void Mask::restrict_to(Value allowed) { keep = known_scalar(keep) == 1 ? allowed : keep & allowed; }

void Mask::add(Value more_bias) {
  more_bias = cast(more_bias, bias.dtype());
  bias = known_scalar(bias) == 0 ? more_bias : bias + more_bias;
}

double usual_scale(Value queries) {
  return 1 / std::sqrt(queries.graph().symbols().specialise(queries.dim(-1)));
}

Value shared_with(Value queries, Value x) {
  if (queries.rank() != 4 || x.rank() != 4)
    throw bad_input("it needs 4 axes, but gets {} and {}", queries.type(), x.type());
  return repeat_each(cast(x, queries.dtype()), 1, floor_div(queries.dim(1), x.dim(1)));
}

Attended attended(Value queries, Value keys, Value values, const Mask& mask, const Scoring& how) {
  const Value k = shared_with(queries, keys), v = shared_with(queries, values);
  Attended steps;
  steps.scores = widened(matmul(queries, swap_axes(k, 2, 3))) * how.scale;
  steps.capped = how.cap > 0 ? tanh(steps.scores / how.cap) * how.cap : steps.scores;
  const Values fitted = broadcastable({mask.keep, mask.bias, steps.scores});
  steps.masked = select(fitted[0], steps.capped, -HUGE_VAL) + widened(fitted[1]);
  steps.weights = softmax(steps.masked, -1);
  steps.result = how.cap > 0
                     ? matmul(cast(steps.weights, v.dtype()), v)
                     : attention(queries, k, v, fitted[1], fitted[0], {how.scale, -HUGE_VAL, 0});
  return steps;
}

Value rotate(Value x, Value cosines, Value sines, bool interleaved) {
  const Value cos = unsqueeze(cast(cosines, x.dtype()), {1});
  const Value sin = unsqueeze(cast(sines, x.dtype()), {1});
  const Size& pairs = cos.dim(-1);
  const Value a = slice(x, 3, 0, pairs, interleaved ? 2 : 1);
  const Value b = interleaved ? slice(x, 3, 1, pairs, 2) : slice(x, 3, pairs, pairs);
  const int64_t pair_axis = interleaved ? 4 : 3;
  const Value both =
      concat({unsqueeze(cos * a - sin * b, {pair_axis}), unsqueeze(sin * a + cos * b, {pair_axis})},
             pair_axis);
  const Value turned = reshape(both, joined(dims(x, 0, 3), {pairs * 2}));
  if (x.graph().symbols().equal(pairs * 2, x.dim(3))) return turned;
  return concat({turned, slice(x, 3, pairs * 2, x.dim(3) - pairs * 2)}, 3);
}

}  // namespace graft::onnx
