// Each rule fires on its example, and keeps the results, on hard values too.
#include <cmath>

#include "ir/text.h"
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
Value cubic(Value x, double factor) { return 0.7978846 * (x + factor * pow(x, 3)); }

struct Example {
  std::string_view rule;  ///< Empty for a near miss.
  Value (*build)(Value x);
};

const Example examples[] = {
    {"nothing", [](Value x) { return exp(slice(x, 1, 0, 0)); }},
    {"double-negation", [](Value x) { return -(-x); }},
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
    {"", [](Value x) { return x * (erf(x / 1.414) + 1) * 0.5; }},
    {"", [](Value x) { return x * (erf(x / 1.4142135) + 1 + (x - x)) * 0.5; }},
    {"", [](Value x) { return tanh(x) * (erf(x / 1.4142135) + 1) * 0.5; }},
    {"", [](Value x) { return x * (tanh(0.7978846 * (x + 0.0447 * x * x * x)) + 1) * 0.5; }},
    {"", [](Value x) { return x * sigmoid(x * 1.702); }},
    {"", [](Value x) { return 1 / (1 + exp(x)); }},
    {"", [](Value x) { return exp(x) / sum(exp(x), {1}); }},
    {"", [](Value x) { return exp(shifted(x)) / sum(exp(shifted(x)), {2}); }},
    {"", [](Value x) { return shifted(x) - log(sum(exp(x), {1})); }},
    {"", [](Value x) { return x / (sqrt(mean(x * x, {-1})) + 0.01); }},
    {"", [](Value x) { return x / sqrt(sum(x * x, {-1}) / 4); }},
    {"", [](Value x) { return x / sqrt(mean(x * x, {1})); }},
    {"", [](Value x) { return centred(x) / sqrt(mean_square(x)); }},
    {"", [](Value x) { return rms_norm(centred(x, 1), row(x), -1, 0.01); }},
    {"", [](Value x) { return unit_norm(x) * x + x; }},
    {"", [](Value x) { return x - x; }},
    {"", [](Value x) { return 1 / (x + 0); }},
    {"", [](Value x) { return x * 0; }},
    {"", [](Value x) { return 1 / x; }},
    {"", [](Value x) { return cast(cast(x, DType::i32), DType::boolean); }},
    {"", [](Value x) { return matmul(softmax(scores(x), -2), x); }},
    {"", [](Value x) { return normalised(convolved(x)) + convolved(x); }},
};

Rules all_rules() {
  Rules rules = raising_rules();
  rules.insert(rules.end(), simplifying_rules().begin(), simplifying_rules().end());
  return rules;
}

TEST(Rewrites, FireAndKeepTheResults) {
  std::mt19937 random(0);
  const Tensor input = seeded_tensor(DType::f32, {2, 3, 5}, random);
  std::ranges::copy(std::array{NAN, INFINITY, -INFINITY, -0.0F, 0.0F},
                    static_cast<float*>(input.data()));
  const Settings reference = settings({{"device", "ref"}});
  for (const Example& example : examples) {
    Graph graph;
    graph.outputs.push_back({"y", example.build(graph.input("x", type_of(input)))});
    SCOPED_TRACE(to_text(graph));
    std::vector<std::string_view> fired;
    const Graph rewritten = rewrite(graph, all_rules(), &fired);
    verify(rewritten);
    EXPECT_EQ(fired.empty() ? "" : fired.front(), example.rule);
    EXPECT_TRUE(agree(Compiled(rewritten, reference).run({input}),
                      Compiled(graph, reference).run({input})));
  }
}

TEST(Rewrites, RaiseAWholeBlock) {
  Graph graph;
  const Value x = graph.input("x", {DType::f32, {graph.symbols().fresh(2), 5}});
  const Value variance = unsqueeze(squeeze(mean(pow(centred(x), 2), {1}), {1}), {1});
  const Value y = centred(x) / sqrt(variance + 1e-5) * row(x) + -row(x);
  graph.outputs.push_back({"y", y * 0.5 * (tanh(cubic(y, 0.044715)) + 1)});
  const Graph raised = rewrite(graph, raising_rules());
  std::vector<std::string_view> ops;
  for (const Node& node : raised.nodes())
    if (!node.is(Op::Kind::leaf)) ops.push_back(node.op->name);
  EXPECT_EQ(join(ops), "layer_norm, gelu");
  EXPECT_TRUE(matches_reference(graph, settings()));
}

TEST(Rewrites, EachHasAnExample) {
  for (const Rule& rule : all_rules())
    EXPECT_GT(std::ranges::count(examples, rule.name, &Example::rule), 0) << rule.name;
}

}  // namespace
}  // namespace graft::test
