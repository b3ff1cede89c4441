#include "simnpu.h"

#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/reduce.h"

namespace graft::test {

Settings simnpu(const std::string& kind, Texts more) {
  more.insert({{"device", "simnpu"}, {"simnpu.speeds", "off"}});
  for (const std::string other : {"generated", "library", "graph"})
    if (kind != other && kind != "mixed") more.emplace("simnpu." + other, "off");
  return settings(more);
}

Graph branching_graph() {
  Graph graph;
  std::mt19937 random(0);
  const Value x = graph.input("x", {DType::f32, {graph.symbols().fresh(5), 16}});
  const Value picks = graph.input("picks", {DType::i64, {1, 16}});
  const Value trunk = exp(x * graph.constant(seeded_tensor(DType::f32, {16}, random)));
  const Value left = tanh(trunk);
  const Value right = sqrt(gather(trunk, picks, 1));
  const Value joined = left * right + erf(x);
  graph.outputs = {{"y", joined - tanh(min(right, {1}))}, {"left", left}, {"right", right}};
  return graph;
}

Example::Example(int64_t rows, uint32_t seed) : symbols{rows} {
  const Graph graph = branching_graph();
  inputs = seeded_inputs(graph, symbols, seed);
  outputs = Compiled(graph, settings({{"device", "ref"}})).run(inputs, symbols);
}

testing::AssertionResult Example::holds_on(Compiled& compiled) const {
  return agree(compiled.run(inputs, symbols), outputs);
}

uint64_t bytes_in_use(const Device& device) {
  return device.driver()->call(device.calls().bytes_in_use);
}

}  // namespace graft::test
