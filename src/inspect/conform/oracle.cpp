#include "inspect/conform/oracle.h"

#include <algorithm>
#include <cmath>

#include "ops/contraction.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/serial.h"

namespace graft::conform {
namespace {

using Reals = std::vector<double>;

/// What Khronos allows a GPU's least accurate functions, pow and erf.
constexpr double function_ulps = 16;

/// How far an elementwise op may be off, in units of the last place.
double ulps_of(const Node& node) {
  using namespace op;
  auto is_among = [&](std::initializer_list<const Op*> ops) {
    return std::ranges::count(ops, node.op) > 0;
  };
  if (!node.is(Op::Kind::elementwise) || !is_float(node.type().dtype) ||
      is_among({&copy, &op::cast, &op::bitcast, &neg, &op::abs, &op::floor, &op::ceil, &op::round,
                &rem, &op::maximum, &op::minimum, &op::select}))
    return 0;
  return is_among({&add, &sub, &mul}) ? 1 : function_ulps;
}

Tensor compute(const Node& node, DType dtype, const Tensors& operands) {
  Tensor result(dtype, evaluate(node.type().shape));
  if (result.count() > 0) node.op->evaluate(node.attrs, operands, std::span(&result, 1));
  return result;
}

/// By value id. Layouts are ignored.
Tensors compute_all(const Graph& graph, const Tensors& inputs) {
  Tensors values;
  for (auto input = inputs.begin(); const Node& node : graph.nodes()) {
    Tensors operands;
    for (const Value operand : node.operands) operands.push_back(values[operand.id()]);
    values.push_back(node.is(leaf::input)      ? *input++
                     : node.is(leaf::constant) ? *constant_of(node)
                                               : compute(node, node.type().dtype, operands));
  }
  return values;
}

DType widest(DType dtype) { return is_float(dtype) ? DType::f64 : dtype; }

Tensor with_numbers(const Expected& x, const Reals& numbers) {
  return tensor_of(widest(x.value.dtype()), x.value.shape(), numbers);
}

Tensor centre(const Expected& x) {
  return is_float(x.value.dtype()) ? with_numbers(x, elements<double>(x.value)) : x.value;
}

void include(Expected& x, const Reals& numbers) {
  for (size_t i = 0; i < numbers.size(); ++i) {
    x.low[i] = std::fmin(x.low[i], numbers[i]);
    x.high[i] = std::fmax(x.high[i], numbers[i]);
  }
}

/// Halves must be computed, and above all summed, in f32.
FloatFormat arithmetic_of(DType dtype) { return FloatFormat(is_half(dtype) ? DType::f32 : dtype); }

/// A result may be rounded to its type, which can overflow, or stay wider inside a kernel.
void allow_rounding(Expected& result, double ulps) {
  const DType dtype = result.value.dtype();
  const FloatFormat own(dtype), wide = arithmetic_of(dtype);
  const bool is_function = ulps == function_ulps;
  const double narrowing = !is_half(dtype) ? 0 : is_function ? own.epsilon : own.epsilon / 2;
  const double relative = ulps * wide.epsilon + narrowing;
  // Libraries commonly let a function's subnormal results go to zero.
  const double least = std::max(own.least(), is_function ? wide.least_normal : 0);
  for (const double side : {-1, 1}) {
    Reals ends = side < 0 ? result.low : result.high;
    include(result, elements<double>(tensor_of(dtype, result.value.shape(), ends)));
    for (double& end : ends)
      if (ulps > 0 && end != 0 && std::isfinite(end))
        end += side * std::max(relative * std::abs(end), least);
    include(result, ends);
  }
}

/// Works out the interval of one node's result from those of its operands.
class Interval {
 public:
  Interval(const Node& node, std::vector<const Expected*> operands, Expected& result)
      : node_(node), operands_(std::move(operands)), result_(result) {}

  void find() {
    const bool rounds = is_float(node_.type().dtype);
    const int64_t terms = rounds ? term_count(node_) : 0;
    const double ulps = ulps_of(node_);
    if (terms == 0 && ulps == 0 && std::ranges::all_of(operands_, &Expected::is_exact)) return;
    result_.low = result_.high = elements<double>(result_.value);
    terms > 0 ? bound_terms(terms) : visit_corners();
    if (rounds) allow_rounding(result_, terms > 0 ? 1 : ulps);
  }

 private:
  template <class Pick>
  Reals at(Pick pick) const {
    Tensors tensors;
    for (const Expected* operand : operands_) tensors.push_back(pick(*operand));
    return elements<double>(compute(node_, widest(node_.type().dtype), tensors));
  }

  /// Intervals are narrow, so a function has its extremes at their ends. Movement, maxima and
  /// minima rise with every operand, and need just two corners.
  void visit_corners() {
    std::vector<const Expected*> free;
    for (const Expected* operand : operands_)
      if (!operand->is_exact() && std::ranges::count(free, operand) == 0) free.push_back(operand);
    const bool rises = !node_.is(Op::Kind::elementwise);
    include(result_, at(centre));
    for (size_t corner = 0; !free.empty() && corner < (rises ? 2 : 1U << free.size()); ++corner)
      include(result_, at([&](const Expected& x) {
                if (x.is_exact()) return centre(x);
                const auto bit = rises ? 0 : std::ranges::find(free, &x) - free.begin();
                return with_numbers(x, (corner >> bit & 1) != 0 ? x.high : x.low);
              }));
  }

  /// The error of a sum is relative to the sum of its terms' magnitudes. In any order, it grows
  /// like a random walk (Higham and Mary, 2019).
  void bound_terms(int64_t terms) {
    auto with = [&](auto formula) {
      return at([&](const Expected& x) {
        if (!is_float(x.value.dtype())) return x.value;
        Reals numbers = elements<double>(x.value);
        for (size_t i = 0; i < numbers.size(); ++i) {
          const double number = numbers[i];
          const bool is_point = x.is_exact() || !std::isfinite(number);
          numbers[i] =
              formula(number, is_point ? 0 : std::max(x.high[i] - number, number - x.low[i]));
        }
        return with_numbers(x, numbers);
      });
    };
    const Reals least = with([](double x, double /*radius*/) { return std::abs(x); });
    const Reals most = with([](double x, double radius) { return std::abs(x) + radius; });
    // A scatter's running totals are the elements of its result.
    const DType dtype = node_.type().dtype;
    const FloatFormat totals = node_.is(Scatter::op) ? FloatFormat(dtype) : arithmetic_of(dtype);
    const double rounding = (2 + std::sqrt(terms)) * totals.epsilon;
    const Reals middle = at(centre);
    for (const double side : {-1, 1}) {
      Reals ends = middle;
      for (size_t i = 0; i < ends.size(); ++i)
        if (std::isfinite(ends[i])) ends[i] += side * (most[i] - least[i] + rounding * most[i]);
      include(result_, ends);
    }
  }

  const Node& node_;
  const std::vector<const Expected*> operands_;
  Expected& result_;
};

}  // namespace

int64_t term_count(const Node& node) {
  auto count = [](Value value) { return value.type().count().constant(); };
  auto per = [](int64_t total, int64_t parts) { return total / std::max<int64_t>(parts, 1); };
  if (node.is(MatMul::op)) return node.operands[0].dim(-1).constant();
  if (node.is(Conv::op)) return per(count(node.operands[1]), node.operands[1].dim(0).constant());

  const Reducer* reducer = node.op->reducer;
  if (node.is(Scan::op) || node.is(Scatter::op))
    reducer = reducer_named(std::get<std::string>(node.attrs[1]));
  if (reducer == nullptr || (&reducer->combine != &op::add && &reducer->combine != &op::mul))
    return 0;
  if (node.is(Op::Kind::reduce)) return per(count(node.operands[0]), count(node));
  return node.operands.back().dim(std::get<int64_t>(node.attrs[0])).constant() + 1;
}

Tensors reference_results(const Graph& graph, const Tensors& operands) {
  const Tensors values = compute_all(graph, operands);
  Tensors results;
  for (const Output& output : graph.outputs) results.push_back(values[output.value.id()]);
  return results;
}

std::vector<Expected> expected_results(const Sample& sample) {
  const Graph& graph = sample.primitives;
  std::vector<Expected> values;
  for (const Tensor& value : compute_all(graph, sample.operands)) values.push_back({value});
  for (const Node& node : graph.nodes()) {
    std::vector<const Expected*> given;
    for (const Value operand : node.operands) given.push_back(&values[operand.id()]);
    Interval(node, std::move(given), values[node.id]).find();
  }
  std::vector<Expected> results;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    Expected& result = results.emplace_back(values[graph.outputs[i].value.id()]);
    // A library has a formula of its own for a composite, as it has for any function.
    if (sample.graph.outputs[i].value->is(Op::Kind::composite) && !result.is_exact())
      allow_rounding(result, function_ulps);
  }
  return results;
}

}  // namespace graft::conform
