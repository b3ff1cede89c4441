// The paged ops with varying sizes. Their values are checked against NumPy, through AKG's kernels.
#include "ops/paged.h"

#include "support.h"

namespace graft::test {
namespace {

TEST(Paged, OneProgramServesAnyTokensAndBlocks) {
  Graph graph;
  Symbols& symbols = graph.symbols();
  const Size tokens = symbols.fresh(3), blocks = symbols.fresh(5), columns = symbols.fresh(2);
  const Value q = graph.input("q", {DType::f32, {tokens, 4, 8}});
  const Value rows = graph.input("rows", {DType::f32, {tokens, 2, 8}});
  const Value cache = graph.input("cache", {DType::f32, {blocks, 2, 2, 8}});
  const Value tables = graph.input("tables", {DType::i32, {tokens, columns}});
  const Value lengths = graph.input("lengths", {DType::i32, {tokens}});
  const Value slots = graph.input("slots", {DType::i64, {tokens}});
  const Value written = paged_write(cache, rows, slots);
  const Value y = paged_attention(q, written, cache, tables, lengths, scalar_like(q, 0), 0.3);
  graph.outputs = {{"y", y}, {"cache", written}};

  Compiled cpu(graph, settings()), reference(graph, settings({{"device", "ref"}}));
  for (const Ints& sizes : {Ints{3, 5, 2}, Ints{17, 9, 4}, Ints{2, 4, 11}}) {
    SCOPED_TRACE(sformat("{}", sizes));
    for (const Guard& guard : symbols.guards()) EXPECT_TRUE(guard.holds(sizes)) << guard.str();
    const Tensors inputs = seeded_inputs(graph, sizes, 0);
    EXPECT_TRUE(agree(cpu.run(inputs, sizes), reference.run(inputs, sizes)));
  }
}

TEST(Paged, ACacheIsCopiedOnlyIfItsOldRowsAreRead) {
  for (const bool reads_old : {false, true}) {
    Graph graph;
    const Value cache = graph.input("cache", {DType::f32, {3, 4, 2, 8}});
    const Value rows = graph.input("rows", {DType::f32, {5, 2, 8}});
    const Value slots = graph.input("slots", {DType::i32, {5}});
    graph.outputs = {{"cache", paged_write(cache, rows, slots), cache}};
    if (reads_old) graph.outputs.push_back({"old", -cache});

    const Tensors inputs = seeded_inputs(graph, {}, 0);
    const Tensors got = Compiled(graph, settings()).run(inputs);
    Compiled reference(graph, settings({{"device", "ref"}}));
    EXPECT_TRUE(agree(got, reference.run(seeded_inputs(graph, {}, 0)), 0));
    EXPECT_EQ(got[0].data() == inputs[0].data(), !reads_old);
  }
}

}  // namespace
}  // namespace graft::test
