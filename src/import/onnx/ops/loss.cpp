// The classification losses.
#include "import/onnx/ops/common.h"
#include "ops/gather.h"
#include "ops/norm.h"
#include "ops/reduce.h"

namespace graft::onnx {
namespace {

Value negative_log_likelihood(Call& c, Value log_chances) {
  check::rank_at_least(log_chances.type(), 2);
  Value labels = cast(c[1], DType::i64);
  Value counted = broadcast(scalar(c.graph(), DType::boolean, 1), labels.shape());
  if (c.has("ignore_index")) {
    counted = ~equal(labels, size_value(c.graph(), c.integer("ignore_index")));
    labels = select(counted, labels, 0);
  }
  const Value picked = squeeze(gather(log_chances, unsqueeze(labels, {1}), 1), {1});
  const Value weights = c.has(2) ? take(widened(c[2]), labels, 0) : scalar_like(picked, 1);
  const Value losses = select(counted, -picked * weights, 0);

  const std::string_view reduction = c.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const auto total = [](Value x) { return reshape(sum(x, axes_between(0, x.rank())), {}); };
  return reduction == "sum" ? total(losses) : total(losses) / total(select(counted, weights, 0));
}

Values cross_entropy(Call& c) {
  const Value log_chances = log_softmax(widened(c[0]), 1);
  return {cast(negative_log_likelihood(c, log_chances), c[0].dtype()),
          cast(log_chances, c[0].dtype())};
}

constexpr Translator table[] = {
    {"NegativeLogLikelihoodLoss", in_floats<negative_log_likelihood>},
    {"SoftmaxCrossEntropyLoss", cross_entropy},
};

}  // namespace

Translators loss_ops() { return table; }

}  // namespace graft::onnx
