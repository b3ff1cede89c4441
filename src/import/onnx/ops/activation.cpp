// Activations, and the softmax family.
#include "ops/activation.h"

#include "import/onnx/ops/common.h"
#include "ops/norm.h"
#include "ops/reduce.h"

namespace graft::onnx {

Value softplus(Value x) { return relu(x) + log_one_plus(exp(-abs(x))); }
Value leaky(Value x, Operand slope) { return select(less(x, 0), x * slope, x); }

Value exponential_linear(Value x, double alpha) {
  return select(less(x, 0), alpha * exp_minus_one(x), x);
}

Value hard_sigmoid(Value x, double alpha, double beta) {
  return clamp(x * alpha + beta, scalar_like(x, 0), scalar_like(x, 1));
}

namespace {

Value gaussian(Call& c, Value x) {
  return gelu(x, c.choice("approximate", {"none", "tanh"}) == "tanh");
}

Value swish(Call& c) {
  const double alpha = c.real("alpha", 1);
  return alpha == 1 ? silu(c[0]) : c[0] * sigmoid(c[0] * alpha);
}

Value elu(Call& c, Value x) { return exponential_linear(x, c.real("alpha", 1)); }

Value selu(Call& c, Value x) {
  const bool old = c.opset() < 6;
  return c.real("gamma", old ? 1.0507F : 1.05070102214813232) *
         exponential_linear(x, c.real("alpha", old ? 1.6732F : 1.67326319217681885));
}

Value celu(Call& c, Value x) {
  const double alpha = c.real("alpha", 1);
  return select(less(x, 0), alpha * exp_minus_one(x / alpha), x);
}

Value soft_relu(Call& /*c*/, Value x) { return softplus(x); }
Value mish(Call& /*c*/, Value x) { return x * tanh(softplus(x)); }

Value shrink(Call& c) {
  const Value x = is_float(c[0].dtype()) ? c[0] : cast(c[0], DType::f64);
  const double bias = c.real("bias", 0);
  const double limit = c.real("lambd", 0.5);
  return cast(select(less(x, -limit), x + bias, select(less(limit, x), x - bias, 0)), c[0].dtype());
}

Value parametric_relu(Call& c) {
  // Before opset 7, a list of slopes runs along the channels.
  const bool per_channel = c.opset() < 7 && c[1].rank() == 1 && c[0].rank() > 1;
  return leaky(c[0], per_channel ? along(c[1], 1, c[0].rank()) : c[1]);
}

Value hardmax(Value x, int64_t axis) {
  return cast(equal(positions(x, axis), position_of(op::reduce_max, x, axis, false)), x.dtype());
}

/// Before opset 13, these work on `axis` and all the axes after it, as one.
template <Value function(Value, int64_t)>
Value over_axis(Call& c, Value x) {
  if (c.opset() >= 13) return function(x, c.integer("axis", -1));
  const int axis = normal_axis(c.integer("axis", 1), x.rank());
  const Value rows = reshape(x, joined(dims(x, 0, axis), {product(dims(x, axis, x.rank()))}));
  return reshape(function(rows, axis), x.shape());
}

constexpr Translator table[] = {
    {"Celu", in_floats<celu>},
    {"Elu", in_floats<elu>},
    {"GeGLU", [](Call& c) { return in_floats<gaussian>(c) * c[1]; }},
    {"Gelu", in_floats<gaussian>},
    {"HardSigmoid",
     [](Call& c) { return hard_sigmoid(c[0], c.real("alpha", 0.2), c.real("beta", 0.5)); }},
    {"HardSwish", [](Call& c) { return c[0] * hard_sigmoid(c[0], 1.0 / 6, 0.5); }},
    {"Hardmax", in_floats<over_axis<hardmax>>},
    {"LeakyRelu", [](Call& c) { return leaky(c[0], c.real("alpha", 0.01)); }},
    {"LogSoftmax", in_floats<over_axis<log_softmax>>},
    {"Mish", in_floats<mish>},
    {"PRelu", parametric_relu},
    {"Relu", [](Call& c) { return relu(c[0]); }},
    {"Selu", in_floats<selu>},
    {"Shrink", shrink},
    {"Sigmoid", [](Call& c) { return sigmoid(c[0]); }},
    {"Softmax", [](Call& c) { return over_axis<softmax>(c, c[0]); }},
    {"Softplus", in_floats<soft_relu>},
    {"Softsign", [](Call& c) { return c[0] / (1 + abs(c[0])); }},
    {"SwiGLU", [](Call& c) { return swish(c) * c[1]; }},
    {"Swish", swish},
    {"ThresholdedRelu", [](Call& c) { return select(less(c.real("alpha", 1), c[0]), c[0], 0); }},
};

}  // namespace

Translators activation_ops() { return table; }

}  // namespace graft::onnx
