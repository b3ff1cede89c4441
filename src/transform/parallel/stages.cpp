#include "transform/parallel/stages.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "transform/transplant.h"

namespace graft {
namespace {

constexpr int64_t anywhere = -1;

/// By node id.
Ints stages_of(const Graph& graph, const Homes& homes) {
  const std::vector<int> uses = count_uses(graph);
  Ints latest(uses.size(), anywhere), stages = latest;
  std::vector<bool> has_batch(uses.size());
  for (size_t i = 0; i < homes.size(); ++i) {
    latest[graph.inputs()[i].id()] = std::max(homes[i], anywhere);
    has_batch[graph.inputs()[i].id()] = homes[i] == Homes::batch;
  }
  for (const Node& node : graph.nodes()) {
    for (const Value x : node.operands) {
      latest[node.id] = std::max(latest[node.id], latest[x->id]);
      if (has_batch[x->id]) has_batch[node.id] = true;
    }
    if (has_batch[node.id] && is_used(node, uses)) stages[node.id] = latest[node.id];
  }
  return stages;
}

/// By value id: the greatest of `places` among its readers.
Ints last_reads(const Graph& graph, const Ints& places) {
  Ints last(places.size(), anywhere);
  for (const Node& node : graph.nodes())
    for (const Value x : node.operands) last[x.id()] = std::max(last[x.id()], places[node.id]);
  return last;
}

}  // namespace

std::vector<Layer> find_layers(const Graph& graph, const Homes& homes,
                               const std::function<double(const Node&)>& cost) {
  Ints places = stages_of(graph, homes);
  std::vector<Layer> layers;
  std::vector<bool> is_seen(places.size());
  for (const Node& node : graph.nodes()) {
    if (places[node.id] == anywhere) continue;
    Layer fresh;
    for (Values pending = node.operands; !pending.empty();) {
      const Value x = pending.back();
      pending.pop_back();
      if (places[x->id] != anywhere || is_seen[x->id]) continue;
      is_seen[x->id] = true;
      pending.insert(pending.end(), x->operands.begin(), x->operands.end());
      if (!x->is(leaf::input)) continue;
      const size_t input = std::ranges::find(graph.inputs(), x) - graph.inputs().begin();
      if (homes[input] >= 0) fresh.weights.push_back(input);
    }
    if (!fresh.weights.empty()) layers.push_back(std::move(fresh));
    layers.back().cost += cost(node);
    places[node.id] = std::ssize(layers) - 1;
  }
  const Ints last = last_reads(graph, places);
  for (const Node& node : graph.nodes())
    for (const Value x : node.results())
      for (int64_t i = places[node.id] + 1; i > 0 && i <= last[x.id()]; ++i)
        layers[i].bytes_in += static_cast<double>(graph.symbols().hint(x.type().bytes()));
  return layers;
}

// The least sum of squares, which unlike the least maximum also evens out the lighter stages.
std::vector<size_t> balanced_cuts(const std::vector<Layer>& layers, size_t stages) {
  constexpr double cost_per_byte = 50;  // 100 GFLOPS, and a link of 2 GB/s.
  const size_t count = layers.size();
  std::vector<double> before = {0}, passing;
  for (const Layer& layer : layers) {
    before.push_back(before.back() + layer.cost);
    passing.push_back(layer.bytes_in * cost_per_byte);
  }
  passing.push_back(0);

  // For so many stages and so many layers: the least sum, and where the last stage then starts.
  std::vector best(stages + 1, std::vector(count + 1, std::pair(HUGE_VAL, size_t{0})));
  best[0][0].first = 0;
  for (size_t stage = 1; stage <= stages; ++stage)
    for (size_t end = stage; end <= count; ++end)
      for (size_t start = stage - 1; start < end; ++start) {
        const double cost = before[end] - before[start] + passing[start] + passing[end];
        best[stage][end] =
            std::min(best[stage][end], {best[stage - 1][start].first + cost * cost, start});
      }
  std::vector<size_t> cuts(stages - 1);
  for (size_t stage = stages, end = count; stage > 1; --stage)
    end = cuts[stage - 2] = best[stage][end].second;
  return cuts;
}

std::vector<PipelineStage> cut_into_stages(const Graph& graph, const Homes& homes, int64_t stages,
                                           size_t ending) {
  const Ints places = stages_of(graph, homes);
  Ints last = last_reads(graph, places);
  for (const Output& output : std::span(graph.outputs).first(ending))
    last[output.value.id()] = stages - 1;

  std::vector<PipelineStage> all(stages);
  Values crossing;
  for (int64_t number = 0; number < stages; ++number) {
    auto& [own, received, sent, results] = all[number];
    own = graph.sibling();
    for (const Value x : graph.inputs()) own.input(leaf_name(x), x.type());
    Transplant copy(graph, own, [&inputs = own.inputs()](size_t i) { return inputs[i]; });
    for (const Value x : crossing)
      copy.set(x, received.emplace_back(
                      own.input(sformat("from the stage before, {}", received.size()), x.type())));
    for (const Node& node : graph.nodes()) {
      const bool is_here = places[node.id] == number;
      if (is_here || (stages == 1 && node.is(Op::Kind::collective))) copy(node);
      if (is_here) std::ranges::copy(node.results(), std::back_inserter(crossing));
    }
    std::erase_if(crossing, [&](Value x) { return last[x.id()] <= number; });
    for (const Value x : crossing) own.outputs.push_back({"", sent.emplace_back(copy(x))});
    for (const Output& output : graph.outputs) {
      const int64_t place =
          results.size() < ending ? stages - 1 : std::max<int64_t>(places[output.value->id], 0);
      if (results.emplace_back(place == number ? copy(output.value) : Value()))
        own.outputs.push_back({output.name, results.back()});
    }
    own.origins = {};
  }
  return all;
}

}  // namespace graft
