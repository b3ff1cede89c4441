// A graph that is written as ONNX and read back computes the same.
#include "export/onnx.h"
#include "graft/graft.h"
#include "ir/text.h"
#include "ops/contraction.h"
#include "ops/elementwise.h"
#include "random_graph.h"
#include "support.h"

namespace graft::test {
namespace {

TEST(Export, RandomGraphsSurviveTheRoundTrip) {
  const int seeds = seed_count(300);
  int written = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const Graph graph = random_graph(seed);
    SCOPED_TRACE(sformat("the seed {}\n{}", seed, to_text(graph)));
    std::string model;
    try {
      model = to_onnx(graph);
    } catch (const Error& error) {
      const std::string_view reason = error.what();
      ASSERT_TRUE(reason.find("ONNX has no") != reason.npos || reason.ends_with("no input shows"))
          << reason;
      continue;
    }
    ++written;
    const Tensors inputs = seeded_inputs(graph, graph.symbols().hints(), seed);
    std::map<std::string, Tensor> named;
    for (size_t i = 0; i < inputs.size(); ++i) named[leaf_name(graph.inputs()[i])] = inputs[i];
    const Session session(std::as_bytes(std::span(model)), {{"device", "ref"}});
    ASSERT_TRUE(agree(session.run(named),
                      Compiled(graph, settings({{"device", "ref"}})).run(inputs), 1e-4));
  }
  EXPECT_GT(written, seeds / 2);
}

TEST(Export, SpellsATestForNanAsOneNode) {
  Graph graph;
  const Value x = graph.input("x", {DType::f32, {2}});
  graph.outputs = {{"y", is_nan(x) | is_nan(exp(x))}};
  const std::string model = to_onnx(graph);
  for (const char* absent : {"Equal", "Xor", "Identity"}) EXPECT_EQ(model.find(absent), model.npos);

  graph.outputs.push_back({"same", equal(x, x)});
  const std::string both = to_onnx(graph);
  const Session session(std::as_bytes(std::span(both)), {{"device", "ref"}});
  EXPECT_TRUE(
      agree(session.run({{"x", tensor_of(DType::f32, {2}, {NAN, -1})}}),
            {tensor_of(DType::boolean, {2}, {1, 0}), tensor_of(DType::boolean, {2}, {0, 1})}, 0));
}

TEST(Export, RefusesWeightsThatProtobufCannotHold) {
  Graph graph;
  const float unread = 0;
  const Value x = graph.input("x", {DType::f32, {1, 1 << 15}});
  const Value w = graph.constant(Tensor(DType::f32, {1 << 15, 1 << 14}, &unread));
  const Value y = matmul(x, w);
  const Region region{.nodes = {&y.node()}, .inputs = {x, w}, .outputs = {y}, .weights = {w}};
  EXPECT_EQ(onnx_refusal(region, {.holds_weights = false}), "");
  EXPECT_EQ(onnx_refusal(region, {.holds_weights = true}),
            "its weights take 2048 MiB, and an ONNX model holds at most 2000 MiB");
  EXPECT_THROW(to_onnx(region, {.holds_weights = true}), Error);
}

}  // namespace
}  // namespace graft::test
