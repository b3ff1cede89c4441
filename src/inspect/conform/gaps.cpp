#include "inspect/conform/gaps.h"

#include <algorithm>
#include <map>
#include <set>

#include "device/region_view.h"
#include "inspect/conform/oracle.h"
#include "inspect/conform/worker.h"
#include "transform/rebuild.h"

namespace graft::conform {
namespace {

struct Layer {
  int count;
  std::string_view expression;
};

// clang-format off
/// The blocks of ResNet-50 cost about the same, so one of the second stage stands for all.
const std::vector<Layer> cnn = {
    {1,  "conv(T[1,3,224,224], weight T[64,3,7,7], strides=[2,2], dilations=[1,1], before=[3,3], after=[3,3], groups=1)"},
    {1,  "max_pool(T[1,64,112,112], kernel=[3,3], strides=[2,2], dilations=[1,1], before=[1,1], after=[1,1], ceil=0)"},
    {16, "conv(T[1,512,28,28], weight T[128,512,1,1], strides=[1,1], dilations=[1,1], before=[0,0], after=[0,0], groups=1)"},
    {16, "conv(T[1,128,28,28], weight T[128,128,3,3], strides=[1,1], dilations=[1,1], before=[1,1], after=[1,1], groups=1)"},
    {20, "conv(T[1,128,28,28], weight T[512,128,1,1], strides=[1,1], dilations=[1,1], before=[0,0], after=[0,0], groups=1)"},
    {33, "add(T[1,128,28,28], weight T[128,1,1])"},
    {20, "add(T[1,512,28,28], weight T[512,1,1])"},
    {16, "add(T[1,512,28,28], T[1,512,28,28])"},
    {33, "relu(T[1,128,28,28])"},
    {16, "relu(T[1,512,28,28])"},
    {1,  "mean(T[1,2048,7,7], axes=[2,3])"},
    {1,  "matmul(T[1,2048], weight T[2048,1000])"},
};

/// BERT-base, on 128 tokens.
const std::vector<Layer> transformer = {
    {3,  "gather(weight T[128,768], i64[128,1], axis=0)"},
    {48, "matmul(T[1,128,768], weight T[768,768])"},
    {24, "matmul(T[1,128,768], weight T[768,3072])"},
    {60, "add(T[1,128,768], weight T[768])"},
    {12, "add(T[1,128,3072], weight T[3072])"},
    {26, "add(T[1,128,768], T[1,128,768])"},
    {48, "transpose(T[1,128,12,64], order=[0,2,1,3])"},
    {12, "attention(T[1,12,128,64], T[1,12,128,64], T[1,12,128,64], T[1,1,1,128], constant bool[] 1, scale=0.125, fill=0, zero_nan=0)"},
    {25, "layer_norm(T[1,128,768], weight T[768], weight T[768], axis=2, epsilon=1e-12)"},
    {12, "gelu(T[1,128,3072], approximate=0)"},
};
// clang-format on

/// At 20 operations for each byte, with four bytes in an element and two operations in a product.
constexpr double products_per_element = 40;

/// In elements moved.
double time_of(const Sample& sample) {
  auto count = [](Value value) { return static_cast<double>(value.type().count().constant()); };
  double elements = count(sample.graph.outputs[0].value);
  for (const Value input : sample.graph.inputs()) elements += count(input);
  double products = 0;
  for (const Node& node : sample.primitives.nodes())
    if (node.is(Op::Kind::contraction))
      products += count(node) * static_cast<double>(term_count(node));
  return std::max(elements, products / products_per_element);
}

bool is_refused(const Device& device, const Node& node) {
  std::vector<Known> known;
  judge_new_nodes(*node.graph, known);
  return known[node.id] != Known::ahead && !node.is(Op::Kind::leaf) &&
         std::ranges::all_of(device.providers(), [&](const auto& provider) {
           return std::holds_alternative<Refusal>(provider->supports(region_of(node, known)));
         });
}

/// The primitives that would fall back, after what is refused has been decomposed.
std::set<std::string> refused_parts(const Device& device, const Graph& graph) {
  auto refused = [&](const Node& node) { return is_refused(device, node); };
  const Graph parts = decomposed(graph, refused);
  std::set<std::string> names;
  for (const Node& node : parts.nodes())
    if (refused(node)) names.emplace(node.op->name);
  return names;
}

/// By op.
std::map<std::string, Gap> gaps_in(const Device& device, DType dtype) {
  std::map<std::string, Gap> gaps;
  for (const auto& [layers, share] :
       {std::pair(&cnn, &Gap::cnn), {&transformer, &Gap::transformer}}) {
    double total = 0;
    for (const auto& [count, expression] : *layers) {
      announce(sformat("answering `supports` for {}", expression));
      const Sample sample({std::string(expression), dtype});
      const std::string op(sample.graph.outputs[0].value->op->name);
      total += count * time_of(sample);
      std::set<std::string> parts = refused_parts(device, sample.offered(false));
      if (parts.empty()) continue;
      parts.erase(op);
      Gap& gap = gaps.try_emplace(op, Gap{op, {}, {parts.begin(), parts.end()}}).first->second;
      gap.*share += count * time_of(sample);
    }
    for (auto& [op, gap] : gaps) gap.*share /= total;
  }
  return gaps;
}

}  // namespace

std::vector<Gap> find_gaps(const Device& device) {
  std::vector<Gap> gaps;
  for (const DType dtype : {DType::f32, DType::f16}) {
    const auto known = std::ssize(gaps);
    for (const auto& [op, gap] : gaps_in(device, dtype)) {
      const auto same = std::ranges::find(gaps, op, &Gap::op);
      (same != gaps.end() ? *same : gaps.emplace_back(gap)).types.emplace_back(name(dtype));
    }
    std::ranges::stable_sort(gaps.begin() + known, gaps.end(), std::greater(),
                             [](const Gap& gap) { return gap.cnn + gap.transformer; });
  }
  return gaps;
}

}  // namespace graft::conform
