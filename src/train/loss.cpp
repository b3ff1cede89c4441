#include "train/loss.h"

#include <cmath>

#include "base/error.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/norm.h"
#include "ops/reduce.h"

namespace graft {
namespace {

Value total(Value x) { return reshape(sum_to(x, {}), {}); }

Value number(Value like, const Size& size) { return sizes(like.graph(), {size}, {}, like.dtype()); }

Value at_least_f32(Value output) {
  if (!is_float(output.dtype()))
    throw bad_input("a loss needs floats, and the output is {}", output.type())
        .remedy("name a value of floats as the output");
  return is_half(output.dtype()) ? cast(output, DType::f32) : output;
}

/// Whether the two differ at most in axes of size 1.
bool is_like(Value x, Shape shape) {
  Symbols& symbols = x.graph().symbols();
  Shape own = x.shape();
  if (own.size() != shape.size())
    for (Shape* each : {&own, &shape})
      std::erase_if(*each, [&](const Size& size) { return symbols.equal(size, 1); });
  return std::ranges::equal(own, shape, [&](auto& a, auto& b) { return symbols.equal(a, b); });
}

Error misfit(Value output, Value labels) {
  return bad_input("the labels are {}, which does not fit the output, {}", labels.type(),
                   output.type());
}

Value mean_squared_error(const Values& outputs, Value labels) {
  const Value y = at_least_f32(outputs[0]);
  if (!is_like(labels, y.shape())) throw misfit(y, labels).remedy("labels of the output's shape");
  const Value error = y - reshape(cast(labels, y.dtype()), y.shape());
  return total(error * error) / number(y, y.type().count());
}

/// A model that ends in chances has the scores just before, but for axes of size 1.
Value before_softmax(Value output, int64_t axis) {
  Value x = output;
  while (x->is(Reshape::op)) x = x->operands[0];
  if (!x->is(Softmax::op)) return output;
  const auto from = [](Value v, int64_t first) {
    return product(std::span(v.shape()).subspan(first));
  };
  const int64_t own = x->as<Softmax>().axis;
  const bool is_same_axis = x.dim(own) == output.dim(axis) && from(x, own) == from(output, axis);
  return is_same_axis ? reshape(x->operands[0], output.shape()) : output;
}

}  // namespace

Value cross_entropy(Value scores, Value labels) {
  if (scores.rank() == 0) throw bad_input("cross entropy needs a score for each class, not one");
  const int64_t axis = class_axis(scores.rank());
  scores = before_softmax(scores, axis);
  const Value logs = log_softmax(at_least_f32(scores), axis);
  const DType real = logs.dtype();
  Shape each = scores.shape();
  const Size classes = std::exchange(each[axis], 1);
  if (scores.graph().symbols().less(classes, 2))
    throw bad_input("cross entropy needs at least two classes, and the output is {}", scores.type())
        .remedy("the loss mse, or a head with two outputs");
  if (is_float(labels.dtype()) && is_like(labels, scores.shape())) {
    const Value chances = reshape(cast(labels, real), scores.shape());
    return -total(select(equal(chances, 0), 0, chances * logs)) / number(logs, product(each));
  }
  Shape plain = each;
  plain.erase(plain.begin() + axis);
  if (is_float(labels.dtype()) || !is_like(labels, plain))
    throw misfit(scores, labels)
        .remedy(sformat("integers of the shape {}, or chances of the output's", plain));

  Shape along(each.size(), 1);
  along[axis] = classes;
  const Value label = cast(reshape(labels, each), real);
  const Value is_chosen = equal(reshape(cast(iota(scores.graph(), classes), real), along), label);
  const Value is_ignored = equal(label, ignored_label);
  const Value is_class = less_equal(0, label) & less(label, number(logs, classes));
  const Value count = total(select(is_ignored, 0, select(is_class, scalar_like(logs, 1), NAN)));
  return -total(select(is_chosen, logs, 0)) / maximum(count, 1);
}

Loss loss_named(const std::string& name) {
  if (name == "mse") return {mean_squared_error};
  if (name != "cross_entropy")
    throw bad_input("there is no loss '{}'", name).remedy(suggest(name, {"cross_entropy", "mse"}));
  return {[](const Values& outputs, Value labels) { return cross_entropy(outputs[0], labels); },
          true};
}

void check_labels(const Tensor& labels, int64_t classes) {
  if (is_float(labels.dtype())) return;
  const Ints all = integers(labels.to_host());
  for (size_t i = 0; i < all.size(); ++i)
    if (all[i] != ignored_label && (all[i] < 0 || all[i] >= classes))
      throw bad_input("label {} of the batch is {}, which is out of range for {} classes", i,
                      all[i], classes)
          .remedy(sformat("labels from 0 to {}, or {} for those to ignore", classes - 1,
                          ignored_label));
}

}  // namespace graft
