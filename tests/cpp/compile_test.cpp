// What the pipeline makes of a graph: its kernels, and its memory.
#include <numeric>

#include "ir/text.h"
#include "ops/activation.h"
#include "ops/contraction.h"
#include "ops/movement.h"
#include "ops/norm.h"
#include "support.h"

namespace graft::test {
namespace {

Value weights(Graph& graph, const Ints& shape) {
  std::mt19937 random(graph.value_count());
  return graph.constant(seeded_tensor(DType::f32, shape, random));
}

TEST(Fusion, ALayerIsTwoProductsAndANorm) {
  Graph graph;
  const Value x = graph.input("x", {DType::f32, {graph.symbols().fresh(5), 64}});
  auto dense = [&](Value in, int64_t out) {
    return matmul(in, weights(graph, {in.dim(1).constant(), out})) + weights(graph, {out});
  };
  const Value mixed = dense(gelu(dense(x, 128), false), 64) + x;
  graph.outputs = {{"y", layer_norm(mixed, weights(graph, {64}), weights(graph, {64}), 1, 1e-5)}};
  EXPECT_EQ(Compiled(graph, settings()).program->steps.size(), 3);
}

TEST(MemoryPlan, AChainNeedsTwoBuffers) {
  Graph graph;
  Value x = graph.input("x", {DType::f32, {64, 64}});
  for (int i = 0; i < 10; ++i) x = softmax(x, i % 2);
  graph.outputs = {{"y", x}};
  const Compiled compiled(graph, settings());
  EXPECT_EQ(Binding(compiled.program, {}).memory.arena_bytes(Space::host), 2 * 64 * 64 * 4);
}

TEST(Constants, AreComputedWithoutGrowingTheGraphThatAPassWalks) {
  Graph graph;
  const Value chances = softmax(weights(graph, {1, small_count + 1}), 1);
  const size_t before = graph.nodes().size();
  const std::vector<double> numbers = elements<double>(known_tensor(chances).value_or(Tensor()));
  EXPECT_NEAR(std::reduce(numbers.begin(), numbers.end()), 1, 1e-4);
  EXPECT_EQ(graph.nodes().size(), before);
}

TEST(Verifier, NamesTheNodeWhoseTypeIsWrong) {
  try {
    from_text("%x = input(name=\"x\") : f32[2,3]\n%y = exp(%x) : f32[3,2]\noutput \"y\" = %y\n");
    FAIL();
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("exp"), std::string::npos) << error.what();
  }
}

}  // namespace
}  // namespace graft::test
