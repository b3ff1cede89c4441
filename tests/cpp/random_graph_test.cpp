// On random graphs, the whole pipeline gives what the reference gives.
#include "random_graph.h"

#include <set>

#include "ir/text.h"
#include "ops/custom.h"
#include "simnpu.h"

namespace graft::test {
namespace {

constexpr int shards = 4, usual_seeds = 200;

/// Compiles once, and runs at the hints and at other sizes that pass the guards.
testing::AssertionResult check(uint32_t seed, const Rules& rules,
                               const Settings& chosen = settings()) {
  const Graph graph = random_graph(seed);
  Compiled subject(graph, chosen, rules);
  Compiled oracle(graph, settings({{"device", "ref"}}));
  std::mt19937 random(seed);
  Ints symbols = graph.symbols().hints();
  for (int turn = 0; turn < (symbols.empty() ? 1 : 6); ++turn) {
    if (std::ranges::all_of(graph.symbols().guards(), [&](auto& g) { return g.holds(symbols); })) {
      const Tensors inputs = seeded_inputs(graph, symbols, seed + turn);
      if (auto verdict = agree(subject.run(inputs, symbols), oracle.run(inputs, symbols), 1e-4);
          !verdict)
        return verdict << sformat("\nwith the seed {} and symbols {}\n{}", seed, symbols,
                                  to_text(graph));
    }
    for (int64_t& value : symbols) value = std::array{0, 1, 2, 7, 16, 19, 40}[random() % 7];
  }
  return testing::AssertionSuccess();
}

class RandomGraphs : public testing::TestWithParam<int> {};

TEST_P(RandomGraphs, MatchTheReference) {
  for (int seed = GetParam(); seed < seed_count(usual_seeds); seed += shards) {
    SCOPED_TRACE(seed);
    ASSERT_NO_THROW(ASSERT_TRUE(check(seed, simplifying_rules()))) << to_text(random_graph(seed));
  }
}

INSTANTIATE_TEST_SUITE_P(Shard, RandomGraphs, testing::Range(0, shards));

class RandomGraphsOnSimnpu : public testing::TestWithParam<std::string> {};

TEST_P(RandomGraphsOnSimnpu, MatchTheReference) {
  // The pinned op and the products in f32 cut the graph up.
  Texts options = {{"fallback", "allow"}, {"host_ops", "abs"}};
  if (GetParam() == "mixed") options["provider_ops"] = "add=graph,mul=library,transpose=graph";
  const bool compiles = GetParam() == "mixed" || GetParam() == "generated";
  for (int seed = 0; seed < seed_count(64) / (compiles ? 4 : 1); ++seed) {
    SCOPED_TRACE(seed);
    ASSERT_TRUE(check(seed, simplifying_rules(), simnpu(GetParam(), options)));
  }
}

INSTANTIATE_TEST_SUITE_P(Kind, RandomGraphsOnSimnpu,
                         testing::Values("generated", "library", "graph", "mixed"));

class RandomGraphsInGroups : public testing::TestWithParam<std::string> {};

TEST_P(RandomGraphsInGroups, MatchTheReference) {
  // No kernel for work-groups suppresses boxes.
  const Settings chosen = group_device(GetParam(), {{"host_ops", "suppress"}});
  if (const std::string reason = absence(chosen); !reason.empty()) GTEST_SKIP() << reason;
  // PoCL takes a second for each kernel.
  for (int seed = 0; seed < seed_count(80) / (GetParam() == "cuda" ? 4 : 40); ++seed) {
    SCOPED_TRACE(seed);
    ASSERT_TRUE(check(seed, simplifying_rules(), chosen));
  }
}

INSTANTIATE_TEST_SUITE_P(Device, RandomGraphsInGroups,
                         testing::Values("cuda", "opencl_gpu", "opencl_cpu"));

TEST(RandomGraph, ReachesEveryPrimitive) {
  // Only layouts bring in a copy, and the reference has none.
  std::set<const Op*> reached = {&op::copy};
  for (int seed = 0; seed < usual_seeds; ++seed) {
    const Compiled compiled(random_graph(seed), settings({{"device", "ref"}}));
    for (const Node& node : compiled.program->graph.nodes()) reached.insert(node.op);
  }
  for (const Op* op : all_ops())
    EXPECT_TRUE(op->evaluate == nullptr || op->is_tailored || is_custom(*op) ||
                reached.contains(op))
        << op->name;
}

TEST(RandomGraph, ExposesABrokenRewrite) {
  Rules rules = simplifying_rules();
  std::ranges::find(rules, "double-negation", &Rule::name)->replacement = -pattern::x;
  int seed = 0;
  while (seed < usual_seeds && check(seed, rules)) ++seed;
  EXPECT_LT(seed, usual_seeds);
}

TEST(RandomGraph, SurvivesTheTextForm) {
  for (int seed = 0; seed < seed_count(usual_seeds); ++seed) {
    const std::string text = to_text(random_graph(seed));
    if (text.find("...") == std::string::npos) {
      ASSERT_EQ(to_text(from_text(text)), text);
    }
  }
}

}  // namespace
}  // namespace graft::test
