// Each rule fires on its example, and keeps the results, on hard values too.
#include <cmath>

#include "ir/text.h"
#include "ops/attention.h"
#include "ops/contraction.h"
#include "ops/movement.h"
#include "ops/norm.h"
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

TEST(Rewrites, EachHasAnExample) {
  for (const Rule& rule : all_rules())
    EXPECT_GT(std::ranges::count(examples, rule.name, &Example::rule), 0) << rule.name;
}

}  // namespace
}  // namespace graft::test
