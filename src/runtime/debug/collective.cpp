#include "runtime/debug/collective.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "cluster/job.h"
#include "ops/collective.h"

namespace graft {
namespace {

using Kind = Exchange::Kind;

[[noreturn]] void refuse(const Launched& launched, const Exchange& exchange, size_t element,
                         double actual, double expected) {
  const Step& step = launched.scene.step;
  throw failure(
      "the {} over {} is wrong on '{}': it gives {:.6g} at element {}, where {:.6g} is right",
      exchange.title(), name_ranks(exchange.ranks), step.provider->device.name(), actual, element,
      expected)
      .at(step.region.anchor->label());
}

void check_reduction(const Launched& launched, const Exchange& exchange) {
  const Tensor& own = launched.inputs[0];
  const int64_t ranks = std::ssize(exchange.ranks);
  const Tensor gathered(own.dtype(), {ranks, own.count()});
  Job::current().exchange({.kind = Kind::all_gather,
                           .ranks = exchange.ranks,
                           .self = exchange.self,
                           .dtype = own.dtype(),
                           .count = own.count()},
                          own, gathered);
  if (exchange.kind == Kind::reduce && exchange.self != exchange.root) return;

  // Integers have to wrap around. Floats are combined more exactly than any device would.
  const DType exact = is_float(own.dtype()) ? DType::f64 : own.dtype();
  const Tensor all = converted(gathered, exact);
  const int64_t first = exchange.kind == Kind::reduce_scatter ? exchange.self * exchange.count : 0;
  const auto part = [&](int64_t rank) {
    return carve(all, (rank * own.count() + first) * element_bytes(exact), exact, {exchange.count});
  };
  const Tensor total = cloned(part(0));
  std::vector<double> sizes(exchange.count);
  for (int64_t rank = 0; rank < ranks; ++rank) {
    if (rank > 0)
      combine(exchange.reduction, exact, total.data(), total.data(), part(rank).data(),
              sizes.size());
    const std::vector<double> terms = elements<double>(part(rank));
    for (size_t i = 0; i < sizes.size(); ++i) sizes[i] += std::abs(terms[i]);
  }
  const double epsilon = is_float(own.dtype()) ? FloatFormat(own.dtype()).epsilon : 0;
  const std::vector<double> actual = elements<double>(launched.outputs[0]),
                            expected = elements<double>(converted(total, own.dtype()));
  for (size_t i = 0; i < actual.size(); ++i)
    if (std::abs(actual[i] - expected[i]) >
            static_cast<double>(ranks) * epsilon * (sizes[i] + std::abs(expected[i])) + 0x1p-126 ||
        (std::isnan(actual[i]) && !is_half(own.dtype()) && std::isfinite(expected[i])))
      refuse(launched, exchange, i, actual[i], expected[i]);
}

}  // namespace

void check_collective(const Launched& launched) {
  const Exchange exchange =
      exchange_of(*launched.scene.step.region.anchor, launched.scene.binding.symbols);
  if (exchange.count == 0) return;
  if (exchange.reduces()) return check_reduction(launched, exchange);
  const Tensor& result = launched.outputs[0];
  const Tensor again(result.dtype(), result.shape());
  Job::current().exchange(exchange, launched.inputs[0], again);
  const std::string_view actual = bytes_of(result), expected = bytes_of(again);
  if (actual == expected) return;
  const size_t element = (std::ranges::mismatch(actual, expected).in1 - actual.begin()) /
                         element_bytes(result.dtype());
  refuse(launched, exchange, element, elements<double>(result)[element],
         elements<double>(again)[element]);
}

}  // namespace graft
