// Every op's gradient against finite differences in f64, on the rows of the conformance table.
#include <algorithm>
#include <cmath>

#include "inspect/conform/sample.h"
#include "inspect/conform/table.h"
#include "ops/custom.h"
#include "ops/movement.h"
#include "support.h"
#include "transform/differentiate.h"
#include "transform/rebuild.h"

namespace graft::test {
namespace {

using conform::Row;

bool has_doubles(Value x) { return x.dtype() == DType::f64; }

Tensor noise(const Ints& shape, std::mt19937& random, double least = -1) {
  std::vector<double> numbers(count_of(shape));
  for (double& x : numbers) x = std::uniform_real_distribution(least, 1.0)(random);
  return tensor_of(DType::f64, shape, numbers);
}

Tensor moved(const Tensor& x, const Tensor& direction, double by) {
  std::vector<double> numbers = elements<double>(x);
  const std::vector<double> steps = elements<double>(direction);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] += steps[i] * by;
  return tensor_of(DType::f64, x.shape(), numbers);
}

double dot(const Tensor& a, const Tensor& b) {
  const std::vector<double> left = elements<double>(a), right = elements<double>(b);
  double sum = 0;
  for (size_t i = 0; i < left.size(); ++i) sum += left[i] * right[i];
  return sum;
}

/// Front ends give no layouts, so the gradients need not know of them.
Graph plain(const Graph& graph) {
  Rebuild pass(graph);
  return pass.run([&](const Node& node) -> Values {
    if (node.is(leaf::input))
      return {pass.graph().input(leaf_name(node), {node.type().dtype, node.type().shape})};
    return node.is(leaf::constant)
               ? pass.copy(node)
               : pass.graph().add(*node.op, pass.operands(node), node.attrs).results();
  });
}

/// A row's floats in f64, or nothing if it has none that are under test.
std::optional<conform::Sample> sample_of(const Row& row) {
  if (std::ranges::count(row.types, DType::f32) == 0 ||
      row.expression.find('T') == std::string::npos)
    return std::nullopt;
  try {
    return conform::Sample({row.expression, DType::f64, row.sizes.front()});
  } catch (const Error&) {
    return std::nullopt;  // Another of its operands is fixed to f32.
  }
}

/// The slope of a random mix of the outputs, along a random direction in each operand.
void check_gradients(const conform::Sample& sample, const std::string& device) {
  std::mt19937 random(1);
  Graph graph = plain(sample.graph);
  std::erase_if(graph.outputs, [](const Output& output) { return !has_doubles(output.value); });
  if (graph.outputs.empty()) return;
  Compiled forward(graph, settings({{"device", "ref"}}));

  Tensors point = sample.operands, mix;
  // Ties and kinks have no slope.
  for (Tensor& x : point)
    if (x.dtype() == DType::f64) x = moved(x, noise(x.shape(), random, 0), 0.01);
  Values results, seeds;
  for (const Output& output : std::exchange(graph.outputs, {})) {
    results.push_back(output.value);
    seeds.push_back(
        graph.constant(mix.emplace_back(noise(evaluate(output.value.shape()), random))));
  }
  const Values inputs = graph.inputs();
  const Values gradients = differentiate(results, seeds, inputs);
  for (size_t i = 0; i < inputs.size(); ++i)
    graph.outputs.push_back(
        {std::to_string(i), gradients[i] ? gradients[i] : zeros(inputs[i], inputs[i].shape())});
  const Tensors computed = Compiled(graph, settings({{"device", device}})).run(point);

  for (size_t i = 0; i < point.size(); ++i) {
    if (point[i].dtype() != DType::f64) continue;
    const Tensor direction = noise(point[i].shape(), random);
    constexpr double step = 1e-7;
    const auto outputs_at = [&](double by) {
      Tensors near = point;
      near[i] = moved(point[i], direction, by);
      return forward.run(near);
    };
    const Tensors above = outputs_at(step), below = outputs_at(-step);
    double slope = 0;
    for (size_t j = 0; j < mix.size(); ++j) {
      std::vector<double> rises = elements<double>(moved(above[j], below[j], -1));
      const std::vector<double> heights = elements<double>(above[j]);
      for (size_t k = 0; k < rises.size(); ++k)
        if (std::isinf(heights[k])) rises[k] = 0;  // A mask's.
      slope += dot(tensor_of(DType::f64, mix[j].shape(), rises), mix[j]) / (2 * step);
    }
    EXPECT_NEAR(dot(computed[i], direction), slope, 1e-5 * std::max(1.0, std::abs(slope)))
        << "operand " << i;
  }
}

void check_rows(const std::string& device, size_t every) {
  for (size_t i = 0; i < conform::op_table().size(); i += every)
    if (const std::optional<conform::Sample> sample = sample_of(conform::op_table()[i])) {
      SCOPED_TRACE(sample->str());
      EXPECT_NO_THROW(check_gradients(*sample, device));
    }
}

TEST(Gradients, MatchFiniteDifferences) { check_rows("ref", 1); }

TEST(Gradients, MatchThemOnTheCpuToo) { check_rows("cpu", seed_count(0) > 0 ? 1 : 7); }

TEST(Gradients, AreCheckedForEveryOpThatHasOne) {
  std::set<std::string_view> unchecked;
  for (const Op* op : all_ops())
    if (op->gradient != nullptr && !op->is_tailored && !is_custom(*op)) unchecked.insert(op->name);
  for (const Row& row : conform::op_table())
    if (const std::optional<conform::Sample> sample = sample_of(row))
      for (const Node& node : sample->graph.nodes()) unchecked.erase(node.op->name);
  // Any other type than f64 would round the differences away.
  EXPECT_EQ(unchecked, std::set<std::string_view>{"cast"});
}

}  // namespace
}  // namespace graft::test
