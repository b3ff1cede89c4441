// Each rule fires on its example, and keeps the results, on hard values too.
#include <cmath>

#include "ir/text.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "rewrite_examples.h"
#include "support.h"

namespace graft::test {
namespace {

Rules all_rules() {
  Rules rules = raising_rules();
  rules.insert(rules.end(), simplifying_rules().begin(), simplifying_rules().end());
  return rules;
}

Graph graph_of(const Example& example) {
  Graph graph;
  graph.outputs.push_back({"y", example.build(graph.input("x", {DType::f32, {2, 3, 5}}))});
  return graph;
}

TEST(Rewrites, FireAndKeepTheResults) {
  std::mt19937 random(0);
  const Tensor input = seeded_tensor(DType::f32, {2, 3, 5}, random);
  std::ranges::copy(std::array{NAN, INFINITY, -INFINITY, -0.0F, 0.0F},
                    static_cast<float*>(input.data()));
  const Settings reference = settings({{"device", "ref"}});
  for (const Example& example : hits()) {
    const Graph graph = graph_of(example);
    SCOPED_TRACE(to_text(graph));
    std::vector<std::string_view> fired;
    const Graph rewritten =
        rewrite(graph, all_rules(), [&](const Firing& firing) { fired.push_back(firing.rule); });
    verify(rewritten);
    EXPECT_EQ(fired.empty() ? "" : fired.front(), example.rule);
    EXPECT_TRUE(agree(Compiled(rewritten, reference).run({input}),
                      Compiled(graph, reference).run({input})));
  }
}

TEST(Rewrites, LeaveNearMissesAlone) {
  for (const Example& example : near_misses()) {
    std::vector<std::string_view> fired;
    rewrite(graph_of(example), all_rules(),
            [&](const Firing& firing) { fired.push_back(firing.rule); });
    EXPECT_EQ(join(fired), "") << to_text(graph_of(example));
  }
}

TEST(Rewrites, RaiseAWholeBlock) {
  Graph graph;
  const Value x = graph.input("x", {DType::f32, {graph.symbols().fresh(2), 5}});
  const Value row = graph.input("row", {DType::f32, {5}});
  const Value centred = x - mean(x, {1});
  const Value variance = unsqueeze(squeeze(mean(pow(centred, 2), {1}), {1}), {1});
  const Value y = centred / sqrt(variance + 1e-5) * row + row;
  graph.outputs.push_back({"y", y * 0.5 * (tanh(0.7978846 * (y + 0.044715 * pow(y, 3))) + 1)});
  const Graph raised = rewrite(graph, raising_rules());
  std::vector<std::string_view> ops;
  for (const Node& node : raised.nodes())
    if (!node.is(Op::Kind::leaf)) ops.push_back(node.op->name);
  EXPECT_EQ(join(ops), "layer_norm, gelu");
  EXPECT_TRUE(matches_reference(graph, settings()));
}

TEST(Rewrites, EachHasAnExampleAndANearMiss) {
  for (const Rule& rule : all_rules())
    for (const auto examples : {hits(), near_misses()})
      EXPECT_GT(std::ranges::count(examples, rule.name, &Example::rule), 0) << rule.name;
}

}  // namespace
}  // namespace graft::test
