#include "inspect/conform/compare.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "inspect/conform/oracle.h"
#include "ops/elementwise.h"

namespace graft::conform {
namespace {

constexpr size_t most_inputs_shown = 4;

std::span<std::byte> bytes_of(const Tensor& tensor, int64_t first, int64_t count = 1) {
  const size_t size = element_bytes(tensor.dtype());
  return {static_cast<std::byte*>(tensor.data()) + first * size, count * size};
}

std::string spell(DType dtype, double number) {
  return dtype == DType::f64 ? sformat("{}", number) : sformat("{}", static_cast<float>(number));
}

std::string spell(const Tensor& tensor, int64_t position) {
  const Tensor element(tensor.dtype(), {}, bytes_of(tensor, position).data());
  if (is_float(tensor.dtype())) return spell(tensor.dtype(), elements<double>(element)[0]);
  // A boolean may hold any byte.
  if (tensor.dtype() == DType::boolean)
    return sformat("{}", *static_cast<uint8_t*>(element.data()));
  return sformat("{}", elements<Wide>(element)[0]);
}

Index index_of(const Tensor& tensor, int64_t position) {
  return unflatten(position, shape_of(tensor.shape()));
}

/// Libraries differ on the sign of max(0, -0), and of a sum of zeros.
bool defines_sign_of_zero(const Graph& graph) {
  using enum Op::Kind;
  return std::ranges::all_of(graph.nodes(), [](const Node& node) {
    return node.is(leaf) || node.is(movement) || node.is(gather) ||
           (node.is(elementwise) && !node.is(op::maximum) && !node.is(op::minimum));
  });
}

struct Miss {
  int64_t position;
  bool saturates;
  double distance;  ///< In widths of the interval.
};

std::vector<Miss> find_misses(const Tensor& result, const Expected& expected, bool signed_zeros) {
  const DType dtype = result.dtype();
  const std::vector<double> got = elements<double>(result),
                            wanted = elements<double>(expected.value);
  auto rounded = [&](const std::vector<double>& ends) {
    return expected.is_exact() ? wanted : elements<double>(tensor_of(dtype, result.shape(), ends));
  };
  const std::vector<double> low = rounded(expected.low), high = rounded(expected.high);

  std::vector<Miss> misses;
  for (int64_t i = 0; i < result.count(); ++i) {
    bool is_right =
        (low[i] <= got[i] && got[i] <= high[i]) || (std::isnan(got[i]) && std::isnan(wanted[i]));
    if (signed_zeros && low[i] == 0 && high[i] == 0)
      is_right &= std::signbit(got[i]) == std::signbit(wanted[i]);
    if (!is_float(dtype) && expected.is_exact())
      is_right = std::ranges::equal(bytes_of(result, i), bytes_of(expected.value, i));
    if (is_right) continue;
    const bool saturates = is_float(dtype) && std::isinf(wanted[i]) &&
                           got[i] == std::copysign(FloatFormat(dtype).greatest, wanted[i]);
    const double distance =
        std::abs(got[i] - wanted[i]) / (high[i] > low[i] ? high[i] - low[i] : 1);
    misses.push_back({i, saturates, std::isnan(distance) ? HUGE_VAL : distance});
  }
  return misses;
}

/// Finds the elements of an operand that bear on one of a result, by putting other numbers in ever
/// smaller stretches of it. That needs no knowledge of the op.
class Sources {
 public:
  Sources(const Sample& sample, size_t output, int64_t position)
      : sample_(sample),
        others_(Sample({sample.spec.expression, sample.spec.dtype, sample.spec.sizes}, 1).operands),
        output_(output),
        position_(position),
        original_(result_of(sample.operands)) {}

  /// The first few.
  Ints in(size_t operand) const {
    const Tensor& tensor = sample_.operands[operand];
    // What loses a comparison has no effect, but is wanted all the same.
    if (tensor.shape() == evaluate(sample_.graph.outputs[output_].value.shape()) &&
        std::ranges::all_of(sample_.primitives.nodes(), [](const Node& node) {
          return node.is(Op::Kind::leaf) || node.is(Op::Kind::elementwise);
        }))
      return {position_};
    Ints found;
    search(operand, 0, tensor.count(), found);
    return found;
  }

 private:
  std::string result_of(const Tensors& operands) const {
    return spell(reference_results(sample_.primitives, operands)[output_], position_);
  }

  void search(size_t operand, int64_t first, int64_t count, Ints& found) const {
    if (count == 0 || found.size() > most_inputs_shown) return;
    Tensors operands = sample_.operands;
    operands[operand] = cloned(operands[operand]);
    std::ranges::copy(bytes_of(others_[operand], first, count),
                      bytes_of(operands[operand], first).begin());
    if (result_of(operands) == original_) return;
    if (count == 1) return found.push_back(first);
    search(operand, first, count / 2, found);
    search(operand, first + count / 2, count - count / 2, found);
  }

  const Sample& sample_;
  const Tensors others_;
  const size_t output_;
  const int64_t position_;
  const std::string original_;
};

std::string show_inputs(const Sample& sample, size_t output, int64_t position) {
  const Sources sources(sample, output, position);
  std::string text;
  for (size_t i = 0; i < sample.operands.size(); ++i) {
    const Tensor& operand = sample.operands[i];
    std::vector<std::string> items;
    for (const int64_t source : sources.in(i))
      items.push_back(items.size() == most_inputs_shown
                          ? "..."
                          : sformat("{} = {}", index_of(operand, source), spell(operand, source)));
    if (!items.empty()) text += sformat("\n  input {}:  {}", i, join(items));
  }
  return text;
}

std::string show_values(const Tensor& result, const Expected& expected, int64_t i) {
  const DType dtype = result.dtype();
  std::string text = "\n  ref:      " + spell(expected.value, i);
  if (!expected.is_exact() && expected.low[i] < expected.high[i])
    text += sformat(" (rounding allows {} to {})", spell(dtype, expected.low[i]),
                    spell(dtype, expected.high[i]));
  const bool is_stale =
      std::ranges::all_of(bytes_of(result, i), [](std::byte b) { return b == unwritten; });
  return text + sformat("\n  device:   {}{}", spell(result, i),
                        is_stale ? " (what was there before: it may never have been written)" : "");
}

}  // namespace

Verdict compare(const Sample& sample, const Tensors& results) {
  const std::vector<Expected> expected = expected_results(sample);
  for (size_t i = 0; i < results.size(); ++i) {
    const std::vector<Miss> misses =
        find_misses(results[i], expected[i], defines_sign_of_zero(sample.graph));
    if (misses.empty()) continue;
    const Miss worst = std::ranges::max(
        misses, {}, [](const Miss& miss) { return std::pair(miss.saturates, miss.distance); });
    return {Verdict::Result::failed,
            sformat("{} of the {} elements of output {} are wrong; the worst is at {}{}{}",
                    misses.size(), results[i].count(), i, index_of(results[i], worst.position),
                    show_inputs(sample, i, worst.position),
                    show_values(results[i], expected[i], worst.position)),
            worst.saturates};
  }
  return {};
}

}  // namespace graft::conform
