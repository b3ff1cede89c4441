// Activations, softmax and dropout.
#include "import/paddle/ops/common.h"
#include "ops/norm.h"
#include "ops/reduce.h"

namespace graft::paddle {
namespace {

Value between(Value x, double low, double high) {
  return clamp(x, scalar_like(x, low), scalar_like(x, high));
}

Value hard_swish(Call& c, Value x) {
  const double scale = c.real("scale", 6);
  return x *
         between(x * (1 / scale) + c.real("offset", 3) / scale, 0, c.real("threshold", 6) / scale);
}

Value soft_plus(Call& c, Value x) {
  const double beta = c.real("beta", 1);
  return select(less(c.real("threshold", 20), x * beta), x, onnx::softplus(x * beta) / beta);
}

Value mish(Call& c, Value x) {
  return x * tanh(select(less(c.real("lambda", 20), x), x, onnx::softplus(x)));
}

Value shrunk(Call& c, double bias) {
  return as_onnx(c, "Shrink", {c[0]}, {{"lambd", c.real("threshold")}, {"bias", bias}});
}

Value parametric_relu(Call& c) {
  const std::string_view mode = c.choice("mode", {"all", "channel", "element"});
  if (mode == "channel") {
    const Value x = channels_first(c, c[0]);
    return channels_back(c, onnx::leaky(x, along(flattened(c[1]), 1, x.rank())));
  }
  c.ignore("data_format");
  return onnx::leaky(c[0], mode == "all" ? c.scalar(1) : c[1]);
}

Value logit(Call& c, Value x) {
  const double margin = c.real("eps", 0);
  if (margin != 0) x = between(x, margin, 1 - margin);
  return log(x / (1 - x));
}

/// One operand has both halves.
Value gated(Call& c) {
  if (c.has(1)) return silu(c[0]) * c[1];
  check::rank_at_least(c[0].type(), 1);
  const Size half = floor_div(c[0].dim(-1), 2);
  return silu(slice(c[0], -1, 0, half)) * slice(c[0], -1, half, half);
}

Value greatest_of_groups(Call& c) {
  const Value x = c[0];
  const int axis = normal_axis(c.integer("axis"), x.rank());
  const Size group = c.integer("groups");
  const Shape apart = joined(dims(x, 0, axis), {floor_div(x.dim(axis), group), group});
  return squeeze(max(reshape(x, joined(apart, dims(x, axis + 1, x.rank()))), {axis + 1}),
                 {axis + 1});
}

template <Name op>
Value with_alpha(Call& c) {
  return as_onnx(c, op.letters, {c[0]}, {{"alpha", c.real("alpha")}});
}

template <Value function(Value, int64_t)>
Value over_axis(Call& c) {
  c.ignore("data_format");
  if (c[0].rank() == 0) return reshape(function(flattened(c[0]), 0), {});
  return function(c[0], c.integer("axis", -1));
}

/// Its second operand is a seed.
Value dropout(Call& c) {
  c.ignore(1);
  const Value x = c[0];
  const Value chance = c.has(2) ? c.scalar(2) : scalar(c.graph(), DType::f32, c.real("p"));
  const Value y = dropped_out(c, x, chance);
  const bool scales_down =
      c.choice("mode", {"downgrade_in_infer", "downscale_in_infer", "upscale_in_train"})[0] == 'd';
  return scales_down ? y * cast(1 - chance, x.dtype()) : y;
}

// clang-format off
constexpr Row table[] = {
    {"relu",        like<"Relu">},
    {"relu6",       [](Call& c) { return between(c[0], 0, c.real("threshold", 6)); }},
    {"hardtanh",    [](Call& c) { return between(c[0], c.real("t_min"), c.real("t_max")); },
                    "brelu: X"},
    {"leaky_relu",  [](Call& c) { return onnx::leaky(c[0], c.real("negative_slope")); },
                    "X negative_slope=alpha"},
    {"prelu",       parametric_relu, "X Alpha"},
    {"elu",         with_alpha<"Elu">},
    {"celu",        with_alpha<"Celu">},
    {"selu",        [](Call& c) { return with_alpha<"Elu">(c) * c.real("scale"); }},
    {"gelu",        [](Call& c) { return gelu(c[0], c.flag("approximate")); }},
    {"sigmoid",     like<"Sigmoid">},
    {"logsigmoid",  [](Call& c) { return -as_onnx(c, "Softplus", {-c[0]}); }},
    {"hardsigmoid", [](Call& c) { return onnx::hard_sigmoid(c[0], c.real("slope"), c.real("offset")); },
                    "hard_sigmoid: X"},
    {"silu",        like<"Swish">},
    {"swish",       [](Call& c) { return as_onnx(c, "Swish", {c[0]}, {{"alpha", c.real("beta", 1)}}); }},
    {"hardswish",   in_floats<hard_swish>, "hard_swish: X"},
    {"mish",        in_floats<mish>, "X lambda=threshold"},
    {"softplus",    in_floats<soft_plus>},
    {"softsign",    like<"Softsign">},
    {"tanh_shrink", [](Call& c) { return c[0] - tanh(c[0]); }},
    {"hardshrink",  [](Call& c) { return shrunk(c, 0); }, "hard_shrink: X"},
    {"softshrink",  [](Call& c) { return shrunk(c, c.real("threshold")); }, "X threshold=lambda"},
    {"thresholded_relu",
                    [](Call& c) { return select(less(c.real("threshold"), c[0]), c[0], c.real("value", 0)); }},
    {"logit",       in_floats<logit>},
    {"swiglu",      gated},
    {"maxout",      greatest_of_groups},
    {"softmax",     over_axis<softmax>},
    {"log_softmax", over_axis<log_softmax>},
    {"dropout",     dropout, "X Seed dropout_prob mode=dropout_implementation"},
};
// clang-format on

}  // namespace

Rows activation_ops() { return table; }

}  // namespace graft::paddle
