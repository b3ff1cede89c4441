#include "train/step.h"

#include <algorithm>
#include <deque>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "train/parallel/bundle.h"
#include "train/parallel/lap.h"
#include "train/parallel/tally.h"
#include "train/samples.h"
#include "train/update.h"
#include "transform/parallel/timetable.h"

namespace graft {
namespace {

using Learner = Syllabus::Learner;

constexpr int64_t number_count = sizeof(StepNumbers<double>) / sizeof(double);

Value element(Value vector, int64_t i) { return reshape(slice(vector, 0, i, 1), {}); }

StepNumbers<Value> unpacked(Value numbers, DType dtype) {
  const auto at = [&](int64_t i) { return cast(element(numbers, i), dtype); };
  return {{at(0), at(1), at(2)}, at(3), at(4), at(5)};
}

Types types_of(const Values& values) {
  Types types;
  for (const Value x : values) types.push_back(x.type());
  return types;
}

/// A model of the batch, the state and some more inputs.
class Built : public Model {
 public:
  using Build = std::function<void(Graph&, Values batch, Values state, Values rest)>;

  Built(const Division& division, const std::vector<Port>& batch, const std::vector<Port>& rest,
        Build build)
      : batch_count_(std::ssize(batch)), rest_count_(std::ssize(rest)), build_(std::move(build)) {
    name = division.syllabus.network->name;
    for (const std::vector<Port>& ports : {batch, division.ports(), rest})
      inputs.insert(inputs.end(), ports.begin(), ports.end());
  }

  std::optional<Pause> translate(Graph& graph, State given) const override {
    Values all;
    for (const auto& [variable, item] : given.variables) all.push_back(std::get<Value>(item));
    const auto state = all.begin() + batch_count_, rest = all.end() - rest_count_;
    build_(graph, {all.begin(), state}, {state, rest}, {rest, all.end()});
    graph.origins = {};
    return std::nullopt;
  }
  void check_unchanged() const override {}

 private:
  const int64_t batch_count_, rest_count_;
  const Build build_;
};

Supply supply_for(const Division& division, Graph& graph, const Values& state) {
  Supply weights(division, graph, state);
  weights.start_over(std::vector(division.partition.homes.size(), true), false);
  return weights;
}

void overwrite(Graph& graph, const Values& old, const Values& fresh) {
  for (size_t i = 0; i < old.size(); ++i)
    graph.outputs.push_back({leaf_name(old[i]), fresh[i], old[i]});
}

/// Sums tensors of the state over a group. One that is null counts as zeros.
void sum_over(const Group& group, const std::vector<size_t>& positions, const Values& old,
              Values& state, double factor) {
  std::map<DType, std::vector<size_t>> by_type;
  for (const size_t i : positions) by_type[old[i].dtype()].push_back(i);
  for (const auto& [dtype, some] : by_type) {
    Values terms;
    for (const size_t i : some)
      terms.push_back(state[i] ? state[i] * factor : zeros(old[i], old[i].shape()));
    const Values sums = all_reduce_together(terms, group);
    for (size_t i = 0; i < some.size(); ++i) state[some[i]] = sums[i];
  }
}

std::vector<size_t> positions_of(const std::vector<Learner>& learners) {
  std::vector<size_t> positions;
  for (const Learner& each : learners) positions.push_back(each.value);
  return positions;
}

std::unique_ptr<Model> forward_model(const Division& division, Purpose purpose,
                                     const std::vector<Port>& labels) {
  return std::make_unique<Built>(
      division, division.syllabus.network->inputs, labels,
      [&division, purpose](Graph& graph, Values batch, const Values& state, const Values& rest) {
        batch.insert(batch.end(), rest.begin(), rest.end());
        const Lap lap(division, purpose, types_of(batch), {}, graph.symbols());
        Supply weights = supply_for(division, graph, state);
        LapCopy run(lap, graph, weights, batch);
        run.receive();
        const Values results = run.forward();
        const Mesh& mesh = division.mesh;
        const Group stages = mesh.among({mesh.replica}, mesh.stages(), {mesh.part});
        come_from(graph, "Pipeline", "outputs");
        for (size_t i = 0; i < results.size(); ++i) {
          const Value own =
              results[i] ? results[i]
                         : broadcast(scalar(graph, lap.results[i].dtype, 0), lap.results[i].shape);
          graph.outputs.push_back(
              {std::to_string(i), broadcast_from(own, stages, stages.size() - 1)});
        }
      });
}

class StepBuilder {
 public:
  StepBuilder(const Division& division, bool updates, Graph& graph, Values batch,
              const Values& state, const Values& rest)
      : division_(division),
        syllabus_(division.syllabus),
        mesh_(division.mesh),
        updates_(updates),
        graph_(graph),
        old_(state),
        state_(state),
        numbers_(rest[1]),
        shares_(rest[3]),
        weights_(supply_for(division, graph, old_)) {
    batch.push_back(rest[0]);
    cut(batch, rest[2], rest[4]);
  }

  void build() {
    Tally tally(division_, laps_.front().is_reached, updates_,
                [&](size_t i) { return accumulated(i); });
    for (const auto [stage, micro_batch, is_backward] :
         timetable(mesh_.strategy.pipeline, mesh_.strategy.micro_batches,
                   mesh_.strategy.schedule == "1f1b")) {
      if (stage == mesh_.stage) is_backward ? backward(micro_batch, tally) : forward(micro_batch);
      if (stage + (is_backward ? -1 : 1) == mesh_.stage)
        is_backward ? runs_[micro_batch].receive_gradients() : runs_[micro_batch].receive();
    }
    const Values gradients = tally.finish();
    share_statistics();
    const Value squares = squares_of(division_, graph_, gradients);
    if (updates_)
      update(
          division_, gradients, squares,
          [&](DType dtype) { return unpacked(numbers_, dtype).rates; }, state_);
    for (size_t i = 0; i < gradients.size() && !updates_; ++i)
      if (gradients[i]) state_[syllabus_.parameters[i].gradients.value()] = gradients[i];

    graph_.origins = {};
    graph_.outputs = {{"the loss", loss_ ? loss_ : scalar(graph_, DType::f32, 0)},
                      {"the gradients' squares", squares},
                      {"the classes", classes_ ? classes_ : sizes(graph_, {0}, {})}};
    overwrite(graph_, old_, state_);
  }

 private:
  void cut(const Values& batch, Value key, Value place) {
    Symbols& symbols = graph_.symbols();
    const int64_t count = mesh_.strategy.micro_batches;
    std::vector<Ints> shapes;
    for (const Value x : batch) shapes.push_back(evaluate(x.shape(), symbols.hints()));
    const Samples samples(syllabus_.network->inputs, shapes);
    const Ints rows = count > 1 || mesh_.strategy.data > 1 ? samples.rows : Ints();
    // For other batches, the guards must tell the same tensors from the rest.
    for (size_t i = 0; i < rows.size() && samples.leader; ++i)
      if (batch[i].rank() > 0)
        symbols.equal(batch[i].dim(0),
                      batch[*samples.leader].dim(0) * std::max<int64_t>(rows[i], 1));
    if (count > 1) symbols.specialise(batch[samples.leader.value()].dim(0));

    const Training& training = syllabus_.training;
    const bool recomputes = training.recompute_budget || !training.recompute_at.empty();
    std::map<int64_t, const Lap*> by_length;
    for (int64_t number = 0; number < count; ++number) {
      const int64_t first = samples.start(number, count),
                    length = samples.start(number + 1, count) - first;
      graph_.origins = {};
      Values given = batch;
      for (size_t i = 0; i < given.size() && count > 1; ++i)
        if (rows[i] > 0) given[i] = slice(given[i], 0, first * rows[i], length * rows[i]);
      const Lap*& lap = by_length[length];
      if (lap == nullptr)
        lap = &laps_.emplace_back(division_, Purpose::train, types_of(given), rows, symbols);
      given.insert(given.end(),
                   {key, element(place, 0) + static_cast<double>(first), element(place, 1)});
      runs_.emplace_back(*lap, graph_, weights_, given, recomputes || count > 1 ? number + 1 : 0);
    }
  }

  void forward(int64_t micro_batch) {
    const Values results = runs_[micro_batch].forward();
    for (size_t i = 2; i < results.size(); ++i)
      state_[syllabus_.statistics[i - 2].value] = results[i];
    if (!mesh_.is_last_stage()) return;
    come_from(graph_, "Loss", "loss");
    const Value term = results[0] * cast(element(shares_, micro_batch), results[0].dtype());
    loss_ = loss_ ? loss_ + term : term;
    classes_ = results[1];
  }

  void backward(int64_t micro_batch, Tally& tally) {
    // Each rank of a tensor group has the same loss, and the gradients are those of their sum.
    come_from(graph_, "Loss", "loss");
    const Value seed = unpacked(numbers_, syllabus_.real).scale * element(shares_, micro_batch) /
                       static_cast<double>(mesh_.strategy.tensor);
    std::vector<bool> is_taken(syllabus_.parameters.size());
    const auto take = [&](size_t i, Value gradient) {
      come_from(graph_, optimizer_op, syllabus_.weight_of(syllabus_.parameters[i]).name,
                micro_batch + 1 < mesh_.strategy.micro_batches ? -1 - micro_batch : 0);
      tally.add(i, gradient * unpacked(numbers_, gradient.dtype()).unscale);
      is_taken[i] = true;
    };
    tally.start_pass();
    runs_[micro_batch].backward(seed, take);
    for (const size_t i : tally.expected())
      if (const size_t state = syllabus_.parameters[i].value; !is_taken[i])
        take(i, zeros(old_[state], shape_of(division_.piece(state).value().part_shape())));
  }

  Value accumulated(size_t parameter) const {
    const std::optional<size_t> sum = syllabus_.parameters[parameter].gradients;
    return sum ? select(equal(unpacked(numbers_, old_[*sum].dtype()).is_first, 0), old_[*sum], 0)
               : Value();
  }

  /// Each was updated by one stage, and unless batch norm is synchronised, differently by each
  /// replica.
  void share_statistics() {
    const Ints replicas = mesh_.replicas(mesh_.strategy.sync_batch_norm ? 1 : mesh_.team);
    const Group group = mesh_.among(replicas, mesh_.stages(), {mesh_.part});
    come_from(graph_, optimizer_op, "statistics");
    if (group.size() > 1 && learns_statistics(mesh_.strategy))
      sum_over(group, positions_of(syllabus_.statistics), old_, state_,
               1 / static_cast<double>(replicas.size()));
  }

  const Division& division_;
  const Syllabus& syllabus_;
  const Mesh& mesh_;
  const bool updates_;
  Graph& graph_;
  const Values old_;
  Values state_;
  const Value numbers_, shares_;
  Supply weights_;
  std::deque<Lap> laps_;
  std::deque<LapCopy> runs_;  ///< By micro-batch.
  Value loss_, classes_;
};

Port labels_port() { return {.name = "the labels", .ranked = false}; }

}  // namespace

Tensor packed(const StepNumbers<double>& numbers, DType dtype) {
  const auto& [rates, scale, unscale, is_first] = numbers;
  return tensor_of(dtype, {number_count},
                   {rates.lr, rates.first_share, rates.second_share, scale, unscale, is_first});
}

std::vector<Port> batch_ports(const Network& network, int64_t micro_batches) {
  std::vector<Port> ports = network.inputs;
  const auto first_size = [](const Port& port) {
    return port.shape.empty() ? 0 : port.shape[0].size;
  };
  if (std::ranges::any_of(ports, [&](const Port& port) { return first_size(port) < 0; }))
    return ports;
  const auto leader = std::ranges::find_if(network.inputs, first_size);
  for (Port& port : ports)
    if (first_size(port) > 0 && first_size(port) == first_size(*leader))
      port.shape[0].size *= micro_batches;
  return ports;
}

std::unique_ptr<Model> step_model(const Division& division, bool updates) {
  const int64_t micro_batches = division.mesh.strategy.micro_batches;
  const DType real = division.syllabus.real;
  const auto vector = [](std::string name, DType dtype, int64_t length) {
    return Port{.name = std::move(name), .dtype = dtype, .shape = {{length}}};
  };
  const std::vector<Port> rest = {labels_port(),
                                  vector("the rates", real, number_count),
                                  {"the random key", DType::u64},
                                  vector("the shares", real, micro_batches),
                                  vector("the samples' place", DType::u64, 2)};
  return std::make_unique<Built>(
      division, batch_ports(*division.syllabus.network, micro_batches), rest,
      [&division, updates](Graph& graph, Values batch, const Values& state, const Values& more) {
        StepBuilder(division, updates, graph, std::move(batch), state, more).build();
      });
}

std::unique_ptr<Model> prediction_model(const Division& division) {
  return forward_model(division, Purpose::predict, {});
}

std::unique_ptr<Model> evaluation_model(const Division& division) {
  return forward_model(division, Purpose::evaluate, {labels_port()});
}

std::unique_ptr<Model> averaging_model(const Division& division) {
  const auto build = [&division](Graph& graph, const Values& /*batch*/, const Values& old,
                                 const Values& /*rest*/) {
    const Mesh& mesh = division.mesh;
    const Group teams =
        mesh.among(mesh.replicas(mesh.strategy.data, mesh.team), {mesh.stage}, {mesh.part});
    std::vector<std::vector<size_t>> buckets = division.buckets(division.held());
    for (std::vector<size_t>& bucket : buckets)
      for (size_t& i : bucket) i = division.syllabus.parameters[i].value;
    buckets.push_back(positions_of(division.syllabus.statistics));
    come_from(graph, optimizer_op, "average");
    Values state = old;
    for (const std::vector<size_t>& bucket : buckets)
      sum_over(teams, bucket, old, state, 1 / static_cast<double>(teams.size()));
    overwrite(graph, old, state);
  };
  return std::make_unique<Built>(division, std::vector<Port>(), std::vector<Port>(), build);
}

}  // namespace graft
