#include "compile/precision/fit.h"

#include <algorithm>
#include <cmath>

#include "base/file.h"
#include "ops/elementwise.h"

namespace graft {
namespace {

/// An infinity fits anywhere, so it does not count.
double largest_finite(const Tensor& tensor) {
  double largest = 0;
  std::vector<double> chunk;
  for (int64_t done = 0; done < tensor.count(); done += std::ssize(chunk)) {
    chunk.resize(std::min(tensor.count() - done, small_count));
    const auto* from =
        static_cast<const char*>(tensor.data()) + done * element_bytes(tensor.dtype());
    read_elements(tensor.dtype(), from, chunk);
    for (const double x : chunk) largest = std::isinf(x) ? largest : std::max(largest, std::abs(x));
  }
  drop_pages(tensor.data(), tensor.bytes());
  return largest;
}

}  // namespace

Constants::Constants(const Graph& graph, const std::vector<Known>& known)
    : known_(known), is_data_(known.size()), largest_ingredients_(known.size()) {
  for (const Node& node : graph.nodes()) {
    bool is_data =
        node.is(Op::Kind::leaf) || node.is(Op::Kind::gather) || node.is(Op::Kind::contraction);
    double largest = 0;
    if (const Tensor* constant = constant_of(node); constant && constant->count() <= small_count)
      largest = largest_finite(*constant);
    for (const Value operand : node.operands) {
      is_data |= is_data_[operand.id()];
      largest = std::max(largest, largest_ingredients_[operand.id()]);
    }
    for (const Value result : node.results()) {
      if (!is_float(result.dtype())) continue;
      is_data_[result.id()] = is_data && known[node.id] == Known::at_run_time;
      largest_ingredients_[result.id()] = largest;
    }
  }
}

bool Constants::fits(Value value, DType half) {
  // Below 2^-17, f16 has fewer digits than bf16.
  const double top = half == DType::f16 ? 65504 : 0x1.fep127,
               bottom = half == DType::f16 ? 0x1p-17 : 0;
  if (is_data(value)) return true;
  while (!value->is(leaf::constant) && value->operands.size() == 1 &&
         (value->is(Op::Kind::movement) || value->is(op::cast)) &&
         is_float(value->operands[0].dtype()))
    value = value->operands[0];
  if (value.dtype() == half) return true;
  if (known_[value.id()] != Known::ahead) return largest_ingredients_[value.id()] <= top;
  const auto [largest, is_new] = largest_.try_emplace(value.id());
  if (is_new) largest->second = largest_finite(known_tensor(value).value());
  return largest->second == 0 || (largest->second >= bottom && largest->second <= top);
}

}  // namespace graft
