#include "runtime/debug/overflow.h"

#include <algorithm>

#include "base/error.h"
#include "ops/elementwise.h"
#include "runtime/debug/survey.h"

namespace graft {
namespace {

struct Troubles {
  void add(const Tensor& tensor) {
    if (!is_float(tensor.dtype())) return;
    for (const double x : elements<double>(tensor))
      has_nan |= std::isnan(x), has_plus |= x == HUGE_VAL, has_minus |= x == -HUGE_VAL;
  }
  /// Empty unless it has one that `before` lacks.
  std::string news(const Troubles& before) const {
    if (before.has_nan) return "";
    // A mask's minus infinity excuses no other kind.
    const bool has_new = !before.has_plus && (has_plus || (has_minus && !before.has_minus));
    return has_nan ? "a NaN" : has_new ? "an infinity" : "";
  }

  bool has_nan = false, has_plus = false, has_minus = false;
};

std::string news_of(const Launched& launched) {
  Troubles before, after;
  for (const Tensor& output : launched.outputs) after.add(output);
  if (after.news(before).empty()) return "";
  for (const Tensor& input : launched.inputs) before.add(input);
  for (const Node* node : launched.scene.step.region.nodes)
    for (const Value x : node->operands)
      if (const Tensor* literal = constant_of(x); literal && literal->count() == 1)
        before.add(*literal);
  return after.news(before);
}

}  // namespace

Error Overflow::error() const {
  const Error found = failure("{}", cause).at(node);
  return is_fp16 ? found.remedy("keep it in f32 with precision_ops, or use precision=mixed_bf16")
                 : found;
}

std::optional<Overflow> locate_overflow(const Launched& launched, Oracle& oracle) {
  const Graph graph = launched.graph();
  const Tensors values = oracle.all_values(graph, launched.inputs);
  for (const Node& node : graph.nodes()) {
    if (node.is(Op::Kind::leaf) || !is_float(node.type().dtype)) continue;
    const DType dtype = node.type().dtype;
    if (const double largest = Survey(values[node.id]).largest();
        largest > FloatFormat(dtype).greatest)
      return Overflow{
          node.label(),
          sformat("it overflows {}: a number reaches {:.6g}, and {}", dtype, largest,
                  launched.has_saturated ? "the device saturates it" : "becomes an infinity"),
          node.origins, dtype == DType::f16};
    Troubles before, after;
    for (const Value x : node.operands) before.add(values[x.id()]);
    after.add(values[node.id]);
    // These only turn a sign.
    if (node.is(op::neg) || node.is(op::abs) || node.is(op::sub) || node.is(op::mul))
      before.has_plus |= before.has_minus;
    if (const std::string news = after.news(before); !news.empty())
      return Overflow{node.label(), sformat("it gives {}, on '{}' too", news, oracle.name()),
                      node.origins};
  }
  const Node& anchor = *launched.scene.step.region.anchor;
  const std::string news = news_of(launched);
  Troubles expected;
  for (const Output& output : graph.outputs) expected.add(values[output.value.id()]);
  if (expected.has_plus && !launched.has_saturated && news != "a NaN") return std::nullopt;
  return Overflow{anchor.label(),
                  sformat("it {}, which it does not on '{}'",
                          news.empty() ? "saturates" : "gives " + news, oracle.name()),
                  anchor.origins};
}

std::optional<Overflow> find_overflow(const Launched& launched, Oracle& oracle) {
  if (!launched.has_saturated && news_of(launched).empty()) return std::nullopt;
  // Another rank may have sent it, and will say so.
  if (launched.scene.step.is_collective()) return std::nullopt;
  return locate_overflow(launched, oracle);
}

}  // namespace graft
