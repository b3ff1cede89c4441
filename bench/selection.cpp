// Times the choice of layouts, types and providers, on graphs of 10,000 nodes for simnpu.
#include <chrono>
#include <cstdio>
#include <random>

#include "compile/select/select.h"
#include "ops/contraction.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft {
namespace {

constexpr int node_count = 10'000;

/// Each node reads the one before, and one of the `reach` before that. Convolutions and matmuls
/// want different tiles, so that every node between them has a choice.
Graph tangle(size_t reach) {
  std::mt19937 random(1);
  Graph graph;
  auto weights = [&](const Ints& shape) { return graph.constant(Tensor(DType::f16, shape)); };
  const Value filters = weights({32, 32, 3, 3}), matrix = weights({96, 96});
  Values values = {graph.input("x", {DType::f16, {graph.symbols().fresh(2), 32, 96, 96}})};
  while (values.size() <= node_count) {
    const Value x = values.back(),
                y = values.rbegin()[static_cast<int>(random() % std::min(reach, values.size()))];
    const auto kind = random() % 8;
    values.push_back(kind == 0   ? conv(x, filters, {{1, 1}, {1, 1}, {1, 1}, {1, 1}, 1})
                     : kind == 1 ? matmul(x, matrix)
                     : kind == 2 ? swap_axes(x, 2, 3)
                                 : x + y);
  }
  graph.outputs = {{"y", values.back()}};
  return graph;
}

void measure(const char* name, size_t reach) {
  const Settings settings;
  const Devices devices = {open_device("simnpu", settings), open_device("ref", settings)};
  Placer placer(devices);
  const Placed placed = place(tangle(reach), placer, Wishes(settings));
  const auto start = std::chrono::steady_clock::now();
  const Placed selected = select_forms(placed, placer, {});
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::printf("%-12s %.2f s, %zu conversions\n", name, time.count(), selected.reasons.size());
}

}  // namespace
}  // namespace graft

int main() try {
  graft::measure("chain", 1);
  graft::measure("short skips", 8);
  graft::measure("any skips", graft::node_count);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
