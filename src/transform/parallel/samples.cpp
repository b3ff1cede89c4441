#include "transform/parallel/samples.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/random.h"
#include "transform/rebuild.h"

namespace graft {
namespace {

Size after(Value x, int64_t axis) { return product(std::span(x.shape()).subspan(axis + 1)); }

/// Follows the samples from the inputs to the tensors that random numbers meet, wherever transposes
/// and reshapes put them.
class Tracker {
 public:
  Tracker(const Graph& graph, const Values& batch, Size count)
      : symbols_(graph.symbols()), count_(std::move(count)), strides_(graph.value_count()) {
    for (const Value x : batch) strides_[x.id()] = floor_div(x.type().count(), count_);
    std::vector<bool> has_samples(strides_.size());
    for (const Node& node : graph.nodes()) {
      has_samples[node.id] =
          strides_[node.id] ||
          std::ranges::any_of(node.operands, [&](Value x) -> bool { return has_samples[x->id]; });
      for (const Value y : node.results()) {
        for (const Value x : node.operands) follow(x, y);
        if (has_samples[node.id]) guess(y);
      }
    }
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      if (node->is(Op::Kind::elementwise) || node->is(Reshape::op) || node->is(Broadcast::op))
        for (const Value x : node->operands) follow(*node, x, node->is(Reshape::op));
      if (node->type().count().mentions(count_)) guess(*node);
    }
  }

  /// From one sample to the next, in row-major order. Nothing, if it is the same for all.
  const std::optional<Size>& stride(Value x) const { return strides_[x.id()]; }

 private:
  bool divides(const Size& a, const Size& b) const {
    return symbols_.hint(a) > 0 && symbols_.hint(b) % symbols_.hint(a) == 0;
  }

  /// The symbol tells, unless the model fixes the batch size. For a size of 1, several axes may do.
  std::optional<int64_t> axis_of(Value x, const std::optional<Size>& stride) const {
    std::optional<int64_t> found;
    for (int64_t axis = 0; axis < x.rank(); ++axis)
      if (x.dim(axis).mentions(count_)) return axis;
    for (int64_t axis = 0; axis < x.rank() && stride; ++axis) {
      if (!divides(after(x, axis), *stride) || !divides(*stride * count_, after(x, axis - 1)))
        continue;
      if (symbols_.hint(x.dim(axis)) == symbols_.hint(count_)) return axis;
      if (!found || axis + 1 < x.rank()) found = axis;
    }
    return found;
  }

  void follow(Value from, Value to) { follow(from, to, to->is(Reshape::op)); }

  /// Most ops keep an axis in its place from the end, as broadcasting does.
  void follow(Value from, Value to, bool is_reshaped) {
    const std::optional<Size>& given = strides_[from.id()];
    if (!given || strides_[to.id()]) return;
    if (is_reshaped) return void(strides_[to.id()] = given);
    const std::optional<int64_t> axis = axis_of(from, given);
    if (!axis) return;
    int64_t own = *axis + to.rank() - from.rank();
    if (to->is(Transpose::op) && to->operands[0] == from) {
      const Ints order = to->as<Transpose>().order;
      own = std::ranges::find(order, *axis) - order.begin();
    }
    if (own >= 0 && symbols_.simplified(to.dim(own)) == symbols_.simplified(from.dim(*axis)))
      strides_[to.id()] = floor_div(*given, after(from, *axis)) * after(to, own);
  }

  /// Where they were lost, any guess still gives each sample numbers of its own.
  void guess(Value x) {
    const int64_t axis = axis_of(x, std::nullopt).value_or(0);
    if (!strides_[x.id()] && x.rank() > 0 && divides(count_, x.dim(axis)))
      strides_[x.id()] = floor_div(after(x, axis - 1), count_);
  }

  const Symbols& symbols_;
  const Size count_;
  std::vector<std::optional<Size>> strides_;
};

}  // namespace

Graph as_part_of_a_batch(const Graph& graph, const Values& batch, const Size& count, Value first,
                         Value total) {
  const Tracker samples(graph, batch, count);
  Symbols& symbols = graph.symbols();
  Rebuild pass(graph);
  return pass.run([&](const Node& node) -> Values {
    const std::optional<Size>& stride = samples.stride(node);
    if (!node.is(RandomUniform::op) || !stride) return pass.copy(node);
    const Size all = symbols.simplified(node.type().count());
    const Size each = symbols.simplified(*stride),
               rows = floor_div(all, each * symbols.simplified(count));
    if (!symbols.equal(rows * each * count, all)) return pass.copy(node);

    const auto counting = [&](const Size& end) {
      return cast(iota(pass.graph(), end), DType::u64);
    };
    const Value step = sizes(pass.graph(), {each}, {}, DType::u64);
    Value positions = counting(each * count) + pass[first] * step;
    if (rows != 1) positions = positions + unsqueeze(counting(rows), {1}) * (pass[total] * step);
    const Values stream = pass.operands(node);
    return {reshape(random_uniform_at({stream[0], stream[1]}, positions, node.type().dtype),
                    node.type().shape)};
  });
}

}  // namespace graft
