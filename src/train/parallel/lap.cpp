#include "train/parallel/lap.h"

#include <algorithm>

#include "base/error.h"
#include "ops/elementwise.h"
#include "transform/differentiate.h"
#include "transform/parallel/samples.h"
#include "transform/parallel/tensor.h"

namespace graft {
namespace {

/// A draft in symbols of its own, for which it lists the `sizes`. So the count of samples can have
/// one even where it is known, which shows their axis in every tensor.
Graph draft_apart(const Division& division, Purpose purpose, Types batch, const Ints& rows,
                  const Symbols& outer, Shape& sizes, bool may_vary) {
  const auto symbols = std::make_shared<Symbols>();
  const auto own = [&](const Size& size) {
    const auto known = std::ranges::find(sizes, size);
    if (known != sizes.end()) return Size::symbol(static_cast<int>(known - sizes.begin()));
    return symbols->fresh(outer.hint(sizes.emplace_back(size)));
  };
  sizes.clear();
  const auto leader = std::ranges::find(rows, 1);
  const bool is_part = leader != rows.end();
  const Size count = is_part ? own(batch[leader - rows.begin()].dim(0)) : 0;
  if (!may_vary) symbols->specialise(count);
  for (size_t i = 0; i < batch.size(); ++i) {
    for (Size& size : batch[i].shape) size = size.is_constant() ? size : own(size);
    if (is_part && rows[i] > 0) batch[i].shape[0] = count * rows[i];
    for (Size& size : batch[i].shape) size = symbols->simplified(size);
  }
  Graph graph = draft(division.syllabus, division.mesh, purpose, batch, symbols);
  if (!is_part) return graph;
  const std::span given = std::span(graph.inputs()).subspan(division.partition.homes.size());
  Values samples;
  for (size_t i = 0; i < rows.size(); ++i)
    if (rows[i] > 0) samples.push_back(given[i]);
  return as_part_of_a_batch(graph, samples, count, given.end()[-2], given.back());
}

/// By value id: whether it is a float that depends on any of these.
std::vector<bool> downstream(const Graph& graph, const Values& sources) {
  std::vector<bool> depends(graph.value_count());
  for (const Value x : sources) depends[x.id()] = true;
  for (const Node& node : graph.nodes())
    if (std::ranges::any_of(node.operands, [&](Value x) -> bool { return depends[x.id()]; }))
      for (const Value y : node.results()) depends[y.id()] = is_float(y.dtype());
  return depends;
}

/// The input that a value only moves the elements of, if any.
Value viewed(Value x) {
  while (x->operands.size() == 1 && x->is(Op::Kind::movement)) x = x->operands[0];
  return x->is(leaf::input) ? x : Value();
}

}  // namespace

Lap::Lap(const Division& division, Purpose purpose, const Types& batch, const Ints& rows,
         Symbols& symbols)
    : division(division) {
  const Mesh& mesh = division.mesh;
  Graph graph;
  try {
    graph = draft_apart(division, purpose, batch, rows, symbols, sizes, true);
  } catch (const Error&) {
    if (rows.empty()) throw;
    graph = draft_apart(division, purpose, batch, rows, symbols, sizes, false);  // As in `trace`.
  }
  for (const Output& output : graph.outputs)
    results.push_back({output.value.dtype(), respelled(output.value.shape(), sizes)});
  const std::vector<bool> is_placed = placed_weights(division.syllabus, mesh);
  if (mesh.strategy.tensor > 1)
    graph = split_tensors(graph, is_placed, division.partition.splits, mesh.tensor_group());
  std::vector<PipelineStage> stages =
      cut_into_stages(graph, homes_in(graph, is_placed, division.partition.homes),
                      mesh.strategy.pipeline, purpose == Purpose::train ? 2 : graph.outputs.size());
  turn = stages[mesh.stage].graph.value_count();
  if (purpose == Purpose::train) add_backward_passes(stages);
  stage = std::move(stages[mesh.stage]);

  for (const Guard& guard : graph.symbols().guards()) {
    const Size size = respelled(Shape{guard.size}, sizes)[0];
    guard.test == Guard::Test::not_negative ? symbols.less_equal(0, size) : symbols.equal(size, 0);
  }
}

// Every rank does so for every stage, since it has to know which gradients its neighbours have.
void Lap::add_backward_passes(std::vector<PipelineStage>& stages) {
  const auto& parameters = division.syllabus.parameters;
  std::vector<Values> targets;  // The parameters, and what is received and depends on any.
  std::vector<bool> learns;     // By value that is passed on.
  for (const PipelineStage& each : stages) {
    Values& own = targets.emplace_back();
    for (const Syllabus::Learner& parameter : parameters)
      own.push_back(each.graph.inputs()[parameter.weight]);
    for (size_t i = 0; i < learns.size(); ++i)
      if (learns[i]) own.push_back(each.received[i]);
    const std::vector<bool> depends = downstream(each.graph, own);
    learns.clear();
    for (const Value x : each.sent) learns.push_back(depends[x.id()]);
  }

  is_reached.resize(parameters.size());
  Values next = {stages.back().results[0]};  // Not null where the stage after gives a gradient.
  for (size_t number = stages.size(); number-- > 0;) {
    PipelineStage& each = stages[number];
    const Values ends = number + 1 == stages.size() ? next : each.sent;
    Values all_seeds(ends.size()), seeded, given;
    for (size_t i = 0; i < ends.size(); ++i)
      if (next[i]) {
        seeded.push_back(ends[i]);
        given.push_back(all_seeds[i] = each.graph.input(sformat("gradient {}", i), ends[i].type()));
      }
    const Values found = differentiate(seeded, given, targets[number]);
    for (size_t i = 0; i < parameters.size(); ++i)
      if (found[i]) is_reached[i] = true;
    next.clear();
    for (const Value x : each.received) {
      const size_t at = std::ranges::find(targets[number], x) - targets[number].begin();
      next.push_back(at < found.size() ? found[at] : Value());
    }
    if (std::cmp_not_equal(number, division.mesh.stage)) continue;
    seeds = all_seeds;
    returned = next;
    gradients.assign(found.begin(), found.begin() + std::ssize(parameters));
    for (const Value x : found)
      if (x) each.graph.outputs.push_back({"", x});
  }
  if (std::ranges::count(is_reached, true) == 0)
    throw bad_input("the loss depends on no parameter that is trained")
        .remedy("train others, or look for an op without a gradient, such as ArgMax or Round");
}

LapCopy::LapCopy(const Lap& lap, Graph& graph, Supply& weights, Values given, int64_t pass)
    : lap_(lap),
      mesh_(lap.division.mesh),
      graph_(graph),
      weights_(weights),
      uses_(count_uses(lap.stage.graph)),
      copy_(
          lap.stage.graph, graph,
          [&weights, given = std::move(given), count = lap.division.partition.homes.size()](
              size_t i) { return i < count ? weights(i) : given.at(i - count); },
          lap.sizes) {
  if (pass == 0) return;
  copy_.relabel = [pass, known = std::map<Origins::value_type, Origins::value_type>()](
                      Origins& origins) mutable {
    for (auto& origin : origins) {
      auto& own = known[origin];
      if (!own)
        own = std::make_shared<const Origin>(
            Origin{origin->op, origin->name, origin->keeps_types, pass, origin->is_gradient});
      origin = own;
    }
  };
}

void LapCopy::exchange(const Values& values, int64_t neighbour, bool sends) {
  const int64_t other = mesh_.rank_of(mesh_.replica, neighbour, mesh_.part);
  for (const Value x : values) {
    if (!x) continue;
    const Value own = sends ? copy_(x) : token(graph_, x.dtype());
    come_from(graph_, "Pipeline", sformat("{} stage {}", sends ? "to" : "from", neighbour));
    if (copy_.relabel) copy_.relabel(graph_.origins);
    sends ? void(send(own, mesh_.rank, other))
          : copy_.set(x, graft::receive(own, copy_.type_of(x).shape, other, mesh_.rank));
  }
}

void LapCopy::gather_anew(bool backward) {
  std::vector<bool> is_needed(lap_.division.partition.homes.size());
  const auto is_weight = [&](Value x) { return x && std::cmp_less(x.id(), is_needed.size()); };
  for (const Node& node : lap_.stage.graph.nodes()) {
    if (is_weight(viewed(node))) copy_.set(node, {});
    if ((node.id >= lap_.turn) != backward || !is_used(node, uses_)) continue;
    for (const Value x : node.operands)
      if (const Value leaf = viewed(x); is_weight(leaf)) is_needed[leaf.id()] = true;
  }
  for (const Output& output : lap_.stage.graph.outputs)
    if (!backward && is_weight(output.value)) is_needed[output.value.id()] = true;
  weights_.start_over(is_needed, backward);
}

void LapCopy::receive() { exchange(lap_.stage.received, mesh_.stage - 1, false); }

Values LapCopy::forward() {
  if (mesh_.strategy.sharding == 3) gather_anew(false);
  for (const Node& node : lap_.stage.graph.nodes())
    if (node.id < lap_.turn && !node.is(Op::Kind::leaf) && is_used(node, uses_)) copy_(node);
  exchange(lap_.stage.sent, mesh_.stage + 1, true);
  Values results;
  for (const Value x : lap_.stage.results) results.push_back(x ? copy_(x) : x);
  copy_.relabel = {};
  return results;
}

void LapCopy::receive_gradients() { exchange(lap_.seeds, mesh_.stage + 1, false); }

void LapCopy::backward(Value seed, const std::function<void(size_t, Value)>& take) {
  if (mesh_.is_last_stage()) copy_.set(lap_.seeds[0], cast(seed, lap_.seeds[0].dtype()));
  if (mesh_.strategy.sharding == 3) gather_anew(true);
  std::multimap<int, size_t> ready;  // The parameters, by the node that ends their gradient.
  for (size_t i = 0; i < lap_.gradients.size(); ++i)
    if (lap_.gradients[i]) ready.emplace(lap_.gradients[i]->id, i);
  for (const Node& node : lap_.stage.graph.nodes()) {
    if (node.id >= lap_.turn && !node.is(Op::Kind::leaf) && is_used(node, uses_)) copy_(node);
    for (auto [at, end] = ready.equal_range(node.id); at != end; ++at)
      take(at->second, copy_(lap_.gradients[at->second]));
  }
  exchange(lap_.returned, mesh_.stage - 1, true);
}

}  // namespace graft
