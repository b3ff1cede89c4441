#include "compile/precision/fit.h"

#include <algorithm>
#include <set>

#include "base/file.h"
#include "compile/precision/modes.h"
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/norm.h"

namespace graft {
namespace {

/// The range of their results does not depend on that of their first operands. So it is with
/// `exp`, which gives 0 for a mask, and overflows even f32 for any other large number.
const std::set<std::string_view> levelling = {"softmax", "layer_norm", "rms_norm", "recurrent",
                                              "sigmoid", "tanh",       "erf",      "sin",
                                              "cos",     "exp",        "log"};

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

Reach of_number(double magnitude) { return magnitude == 0 ? Reach() : Reach{magnitude, magnitude}; }

Reach either(const Reach& a, const Reach& b) {
  return {std::max(a.largest, b.largest), std::min(a.smallest, b.smallest),
          std::max(a.steepest, b.steepest)};
}

Reach reciprocal(const Reach& x) {
  return {.smallest = x.largest > 0 ? 1 / x.largest : HUGE_VAL, .steepest = 1 / x.smallest};
}

/// Factors that fit do not add up: weights scale data that is of unknown size anyway.
Reach scaled(Reach x, double factor) {
  x.largest *= std::min(factor, 1.0);
  return either(x, of_number(factor));
}

/// A limit lends its magnitude only if it keeps the value away from 0.
Reach limited(Reach x, double low, double high) {
  const double limit = std::max(std::abs(low), std::abs(high));
  x.largest = std::min(x.largest, limit);
  x.steepest = std::min(x.steepest, limit);
  return either(x, of_number(std::max({low, -high, 0.0})));
}

}  // namespace

std::vector<bool> find_data(const Graph& graph, const std::vector<Known>& known) {
  std::vector<bool> is_data(known.size());
  for (const Node& node : graph.nodes()) {
    const bool has_data =
        node.is(Op::Kind::leaf) || node.is(Op::Kind::gather) || node.is(Op::Kind::contraction) ||
        node.is(Op::Kind::collective) ||
        std::ranges::any_of(node.operands, [&](Value x) { return is_data[x.id()]; });
    for (const Value result : node.results())
      is_data[result.id()] =
          has_data && is_float(result.dtype()) && known[node.id] == Known::at_run_time;
  }
  return is_data;
}

Fit::Fit(const Graph& graph, const std::vector<Known>& known, const std::vector<bool>& is_data,
         DType dtype)
    : graph_(graph),
      known_(known),
      is_data_(is_data),
      dtype_(dtype),
      top_(dtype == DType::f16    ? 65504
           : dtype == DType::bf16 ? 0x1.fep127
                                  : 0x1.fffffep127),
      // Below 2^-17, f16 has fewer digits than bf16.
      bottom_(dtype == DType::f16 ? 0x1p-17 : 0x1p-133),
      reaches_(known.size()),
      culprits_(known.size()) {}

bool Fit::holds(const Reach& reach) const {
  return reach.largest <= top_ && reach.steepest <= top_ && reach.smallest >= bottom_;
}

bool Fit::holds(Value value) {
  for (; judged_ < graph_.nodes().size() && graph_.nodes()[judged_].id <= value.id(); ++judged_) {
    const Node& node = graph_.nodes()[judged_];
    if (is_ahead(node)) continue;
    const Reach result = of_result(node);
    const auto earlier =
        std::ranges::find_if(node.operands, [&](Value x) { return culprits_[x.id()] != nullptr; });
    for (const Value each : node.results()) {
      const bool is_free = each.dtype() == dtype_ || each.dtype() == DType::boolean;
      reaches_[each.id()] = is_free ? Reach() : result;
      if (!is_free && !holds(result))
        culprits_[each.id()] = earlier != node.operands.end() ? culprits_[earlier->id()] : &node;
    }
  }
  return holds(reach(value));
}

std::string Fit::objection(const Node& node, Value value) {
  if (holds(value)) return "";
  const Reach& own = reach(value);
  if (is_ahead(value))
    return sformat("its constant {} reaches {:.3g}, which does not fit in {}", value.type(),
                   own.largest, dtype_);
  // An epsilon is lost in a product's sums anyway.
  if (is_product(node) && holds(Reach{.largest = own.largest})) return "";
  return sformat("a constant or size that does not fit in {} enters at {}", dtype_,
                 culprits_[value.id()]->label());
}

const Reach& Fit::reach(Value value) {
  std::optional<Reach>& found = reaches_[value.id()];
  if (!found) found = of_constant(value);
  return *found;
}

Reach Fit::of_constant(Value value) const {
  if (!is_float(value.dtype())) return {};
  while (!value->is(leaf::constant) && value->operands.size() == 1 && value.dtype() != dtype_ &&
         (value->is(Op::Kind::movement) || value->is(op::cast)) &&
         is_float(value->operands[0].dtype()))
    value = value->operands[0];
  if (value.dtype() == dtype_ || value.dtype() == DType::f16) return {};
  return of_number(largest_finite(known_tensor(value).value()));
}

/// The comparison leaves a guard, so the graph is compiled again when a size outgrows f16.
Reach Fit::of_sizes(const Node& node) const {
  const Shape all = node.is(Iota::op) ? node.type().shape : node.as<SizeList>().contents;
  const bool fit = dtype_ != DType::f16 || std::ranges::all_of(all, [&](const Size& size) {
                     return graph_.symbols().less_equal(size, static_cast<int64_t>(top_));
                   });
  return {.largest = fit ? 0 : 0x1p63};
}

Reach Fit::of_quotient(Value a, Value b) {
  if (is_ahead(b) && reach(b).largest > 0) return scaled(reach(a), 1 / reach(b).largest);
  // An epsilon below data is there for 0 / 0.
  return is_ahead(a) ? either(reach(a), reciprocal(reach(b))) : reach(a);
}

Reach Fit::of_product(Value a, Value b) {
  if (is_ahead(a)) std::swap(a, b);
  if (is_ahead(b) && reach(b).largest > 0) return scaled(reach(a), reach(b).largest);
  Reach both = either(reach(a), reach(b));
  both.steepest =
      std::max(is_data_[b.id()] ? 0 : reach(a).steepest, is_data_[a.id()] ? 0 : reach(b).steepest);
  return both;
}

/// Indices lend nothing to the floats that they pick.
Reach Fit::of_operands(const Node& node, size_t first, size_t end) {
  Reach all;
  for (size_t i = first; i < std::min(end, node.operands.size()); ++i)
    if (is_float(node.operands[i].dtype()) == is_float(node.type().dtype))
      all = either(all, reach(node.operands[i]));
  return all;
}

Reach Fit::of_result(const Node& node) {
  const Values& x = node.operands;
  if (node.is(Op::Kind::collective)) return {};
  if (node.is(Iota::op) || node.is(SizeList::op)) return of_sizes(node);
  if (node.is(Op::Kind::gather) || node.is(BatchNorm::op)) return of_operands(node, 0, 1);
  if (!is_float(node.type().dtype)) return of_operands(node);
  if (node.is(op::cast)) return reach(x[0]);
  if (levelling.contains(node.op->name)) return {.largest = of_operands(node, 1).largest};
  if (node.is(Attention::op)) return {.largest = reach(x[2]).largest};
  if (is_product(node)) return {.largest = of_operands(node).largest};
  if (node.is(op::mul)) return of_product(x[0], x[1]);
  if (node.is(op::div)) return of_quotient(x[0], x[1]);
  if (node.is(op::sqrt)) {
    const auto& [largest, smallest, steepest] = reach(x[0]);
    return {std::sqrt(largest), std::sqrt(smallest), std::sqrt(steepest)};
  }
  if (node.is(op::pow) && known_scalar(x[1]).value_or(0) < 0) return reciprocal(reach(x[0]));
  if (node.op->name == "clamp")
    if (const auto low = known_scalar(x[1]), high = known_scalar(x[2]); low && high)
      return limited(reach(x[0]), *low, *high);
  if (node.is(op::maximum) || node.is(op::minimum))
    for (const size_t i : {0, 1})
      if (const auto limit = known_scalar(x[i]))
        return node.is(op::maximum) ? limited(reach(x[1 - i]), *limit, HUGE_VAL)
                                    : limited(reach(x[1 - i]), -HUGE_VAL, *limit);
  return of_operands(node);
}

}  // namespace graft
