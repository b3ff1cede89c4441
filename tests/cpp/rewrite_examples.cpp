#include "rewrite_examples.h"

#include <cmath>

#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/contraction.h"
#include "ops/movement.h"
#include "ops/norm.h"
#include "ops/reduce.h"
#include "support.h"

namespace graft::test {
namespace {

Value constant(Value beside, const Ints& shape, uint32_t seed) {
  std::mt19937 random(seed);
  return beside.graph().constant(seeded_tensor(beside.dtype(), shape, random));
}

Value convolved(Value x) { return conv(x, constant(x, {4, 3, 2}, 1), {{1}, {1}, {1}, {0}, 1}); }

Value normalised(Value x) {
  auto row = [&](uint32_t seed) { return constant(x, {4}, seed); };
  return batch_norm(x, row(2), row(3), row(4), abs(row(5)), 0.01);
}

Value scores(Value x) { return matmul(tanh(x), swap_axes(erf(x), -1, -2)) / 4; }
Value flag(Value x, bool set) { return scalar(x.graph(), DType::boolean, set ? 1 : 0); }

Value mean_square(Value x) { return mean(x * x, {-1}) + 0.01; }
Value centred(Value x, int64_t axis = -1) { return x - mean(x, {axis}); }
Value shifted(Value x, int64_t axis = 1) { return x - max(x, {axis}); }
Value row(Value x) { return constant(x, {5}, 7); }
Value unit_norm(Value x) { return layer_norm(x, scalar_like(x, 1), scalar_like(x, 0), -1, 0.01); }

const Example hitting[] = {
    {"nothing", [](Value x) { return exp(slice(x, 1, 0, 0)); }},
    {"double-negation", [](Value x) { return -(-x); }},
    {"mean-of-lines",
     [](Value x) {
       return mean(broadcast(reshape(x, {1, 2, 3, 5}), {40, 2, 3, 5}), {0, 2, 3});
     }},
    {"times-one", [](Value x) { return 1 * x; }},
    {"over-one", [](Value x) { return x / 1; }},
    {"plus-zero", [](Value x) { return cast(x, DType::i32) + 0; }},
    {"minus-itself", [](Value x) { return cast(x, DType::i32) - cast(x, DType::i32); }},
    {"first-power", [](Value x) { return pow(x, 1); }},
    {"square", [](Value x) { return pow(x, 2); }},
    {"cube", [](Value x) { return pow(x, 3); }},
    {"reciprocal", [](Value x) { return pow(x, -1); }},
    {"always", [](Value x) { return select(flag(x, true), x, -x); }},
    {"never", [](Value x) { return select(flag(x, false), x, -x); }},
    {"outer-product", [](Value x) { return matmul(unsqueeze(x, {3}), unsqueeze(x, {2})); }},
    {"reshape-twice",
     [](Value x) {
       return reshape(reshape(x, {30}), {5, 6});
     }},
    {"transpose-twice",
     [](Value x) {
       return transpose(transpose(x, {1, 2, 0}), {0, 2, 1});
     }},
    {"conv-norm", [](Value x) { return normalised(convolved(tanh(x))); }},
    {"conv-bias-norm",
     [](Value x) {
       return normalised(convolved(tanh(x)) + constant(x, {4, 1}, 6));
     }},
    {"attention", [](Value x) { return matmul(softmax(scores(x), -1), tanh(x)); }},
    {"attention",
     [](Value x) {
       const Value biased = scores(x) + constant(x, {3, 3}, 1);
       const Value masked = reshape(biased, {3, 2, 3}) + constant(x, {3, 1, 3}, 2);
       return matmul(softmax(reshape(masked, biased.shape()), -1), tanh(x));
     }},
    {"attention-without-nan",
     [](Value x) {
       const Value weights =
           softmax(select(less(constant(x, {3, 1}, 1), 0), scores(x), -HUGE_VAL), -1);
       return matmul(select(is_nan(weights), 0, weights), tanh(x));
     }},
    {"gelu", [](Value x) { return x * (erf(x / 1.4142135) + 1) * 0.5; }},
    {"gelu", [](Value x) { return (0.5 + erf((x + row(x)) * M_SQRT1_2) / 2) * (x + row(x)); }},
    {"gelu-by-tanh",
     [](Value x) { return 0.5 * x * (1 + tanh(x * 0.7978845608 * (1 + 0.044715 * x * x))); }},
    {"silu", [](Value x) { return sigmoid(x) * x; }},
    {"silu-by-exp", [](Value x) { return x / (exp(-x) + 1); }},
    {"sigmoid", [](Value x) { return 1 / (1 + exp(-x)); }},
    {"softmax", [](Value x) { return exp(shifted(x)) / sum(exp(shifted(x)), {1}); }},
    {"log-softmax", [](Value x) { return shifted(x) - log(sum(exp(shifted(x)), {1})); }},
    {"rms-norm", [](Value x) { return x / sqrt(mean_square(x)); }},
    {"rms-norm-by-inverse",
     [](Value x) {
       return (1 / sqrt(sum(x * x, {1, 2}) / 15)) * x;
     }},
    {"rms-norm-by-power", [](Value x) { return x * pow(mean_square(x), -0.5); }},
    {"layer-norm", [](Value x) { return rms_norm(centred(x), row(x), -1, 0.01); }},
    {"rms-norm-scale", [](Value x) { return row(x) * rms_norm(x, scalar_like(x, 1), -1, 0.01); }},
    {"layer-norm-scale", [](Value x) { return unit_norm(x) * row(x); }},
    {"layer-norm-bias", [](Value x) { return unit_norm(x) + row(x); }},
};

const Example missing[] = {
    {"nothing", [](Value x) { return exp(slice(x, 1, 0, 1)); }},
    {"double-negation", [](Value x) { return -abs(-x); }},
    {"mean-of-lines",
     [](Value x) {
       return mean(x, {1, 2});
     }},
    {"times-one", [](Value x) { return x * 0; }},
    {"over-one", [](Value x) { return 1 / x; }},
    {"plus-zero", [](Value x) { return 1 / (x + 0); }},
    {"minus-itself", [](Value x) { return x - x; }},
    {"first-power", [](Value x) { return pow(1, x); }},
    {"square", [](Value x) { return pow(2, x); }},
    {"cube", [](Value x) { return pow(x, -3); }},
    {"reciprocal", [](Value x) { return pow(cast(x, DType::i32), -1); }},
    {"always", [](Value x) { return select(less(row(x), 0), x, -x); }},
    {"never", [](Value x) { return select(cast(cast(x, DType::i32), DType::boolean), 0, x); }},
    {"reshape-twice",
     [](Value x) {
       return reshape(swap_axes(reshape(x, {6, 5}), 0, 1), {30});
     }},
    {"transpose-twice", [](Value x) { return swap_axes(reverse(swap_axes(x, 0, 1), 0), 0, 1); }},
    {"outer-product", [](Value x) { return matmul(x, swap_axes(x, 1, 2)); }},
    {"conv-norm", [](Value x) { return normalised(convolved(x)) + convolved(x); }},
    {"conv-bias-norm", [](Value x) { return normalised(abs(convolved(x)) + row(x)); }},
    {"attention", [](Value x) { return matmul(softmax(scores(x), -2), x); }},
    {"attention",
     [](Value x) {
       return matmul(softmax(reshape(scores(x), {3, 3, 2}), -1), reshape(x, {3, 2, 5}));
     }},
    {"attention-without-nan",
     [](Value x) {
       const Value weights = softmax(scores(x), -1);
       return matmul(select(is_nan(weights), 1, weights), x);
     }},
    {"gelu", [](Value x) { return x * (erf(x / 1.414) + 1) * 0.5; }},
    {"gelu", [](Value x) { return x * (erf(x / 1.4142135) + 1 + (x - x)) * 0.5; }},
    {"gelu", [](Value x) { return tanh(x) * (erf(x / 1.4142135) + 1) * 0.5; }},
    {"gelu-by-tanh",
     [](Value x) { return x * (tanh(0.7978846 * (x + 0.0447 * x * x * x)) + 1) * 0.5; }},
    {"silu", [](Value x) { return x * sigmoid(x * 1.702); }},
    {"silu-by-exp", [](Value x) { return -x / (1 + exp(-x)); }},
    {"sigmoid", [](Value x) { return 1 / (1 + exp(x)); }},
    {"softmax", [](Value x) { return exp(x) / sum(exp(x), {1}); }},
    {"softmax", [](Value x) { return exp(shifted(x)) / sum(exp(shifted(x)), {2}); }},
    {"log-softmax", [](Value x) { return shifted(x) - log(sum(exp(x), {1})); }},
    {"rms-norm", [](Value x) { return x / (sqrt(mean(x * x, {-1})) + 0.01); }},
    {"rms-norm", [](Value x) { return centred(x) / sqrt(mean_square(x)); }},
    {"rms-norm-by-inverse", [](Value x) { return x * (1 / sqrt(sum(x * x, {-1}) / 4)); }},
    {"rms-norm-by-power", [](Value x) { return x * pow(mean(x * x, {1}), -0.5); }},
    {"layer-norm", [](Value x) { return rms_norm(centred(x, 1), row(x), -1, 0.01); }},
    {"rms-norm-scale", [](Value x) { return rms_norm(x, row(x), -1, 0.01) * row(x); }},
    {"layer-norm-scale", [](Value x) { return unit_norm(x) * x; }},
    {"layer-norm-bias", [](Value x) { return (unit_norm(x) + row(x)) * unit_norm(x); }},
};

}  // namespace

std::span<const Example> hits() { return hitting; }
std::span<const Example> near_misses() { return missing; }

}  // namespace graft::test
