#include "train/parallel/forecast.h"

#include <nlohmann/json.hpp>

#include "runtime/report.h"
#include "train/draft.h"
#include "train/samples.h"
#include "train/step.h"

namespace graft {
namespace {

using Json = nlohmann::ordered_json;

Tensor labels_for(const Syllabus& syllabus, const Mesh& mesh, const Types& micro_batch,
                  int64_t samples, int64_t each) {
  const Graph graph =
      draft(syllabus, mesh, Purpose::predict, micro_batch, std::make_shared<Symbols>());
  const Value output = graph.outputs[0].value;
  Ints shape = evaluate(output.shape());
  if (!shape.empty()) shape[0] = shape[0] * samples / each;
  if (!syllabus.loss.has_classes || shape.empty()) return without_elements(output.dtype(), shape);
  shape.erase(shape.begin() + class_axis(shape.size()));
  return without_elements(DType::i64, shape);
}

/// The inputs with a shape of their own get that.
std::shared_ptr<const Binding> compiled(std::unique_ptr<Model> model,
                                        const std::shared_ptr<Workshop>& compiler,
                                        std::vector<Tensor> inputs, const Tensor& labels) {
  for (const Port& port : std::span(model->inputs).subspan(inputs.size()))
    inputs.push_back(port.ranked ? without_elements(port.dtype, shape_of(port)) : labels);
  return Runner(std::move(model), compiler).prepare(inputs);
}

Json forecast_rank(const Division& division, const std::shared_ptr<Workshop>& compiler,
                   const std::vector<Tensor>& batch) {
  const Mesh& mesh = division.mesh;
  const int64_t batches = division.syllabus.training.accumulate;
  int64_t memory = 0;
  double sent = 0;  // In one update.
  const auto add = [&](std::unique_ptr<Model> model, int64_t inputs, double times) {
    const auto step =
        compiled(std::move(model), compiler, {batch.begin(), batch.begin() + inputs}, batch.back());
    memory = std::max(memory, memory_bytes(division, *step));
    sent += static_cast<double>(sent_bytes(*step)) * times;
  };
  add(step_model(division, true), std::ssize(batch) - 1, 1);
  if (batches > 1)
    add(step_model(division, false), std::ssize(batch) - 1, static_cast<double>(batches - 1));
  if (mesh.team < mesh.strategy.data)
    add(averaging_model(division), 0, 1 / static_cast<double>(mesh.strategy.local_steps));

  const std::vector<Network::Weight>& weights = division.syllabus.network->weights;
  Json held = Json::array(), split = Json::array();
  for (const size_t i : division.held()) {
    const size_t weight = division.weight_of(i);
    held.push_back(weights[weight].name);
    if (division.partition.splits[weight]) split.push_back(weights[weight].name);
  }
  return {{"state_bytes", division.state_bytes()},
          {"memory_bytes", memory},
          {"sent_bytes", static_cast<int64_t>(sent) / batches},
          {"parameters", held},
          {"split", split}};
}

}  // namespace

int64_t memory_bytes(const Division& division, const Binding& step) {
  const Program& program = *step.program;
  const Space space = program.device->space();
  const bool holds_state = space == Space::host || !division.syllabus.training.offload;
  int64_t bytes = (holds_state ? division.state_bytes() : 0) + step.memory.arena_bytes(space);
  for (size_t i = 0; i < program.slots.size(); ++i) {
    const Slot& slot = program.slots[i];
    const bool is_new_state =
        slot.kind == Slot::Kind::output && holds_state && !program.departures[slot.port].donor;
    if (is_new_state || (slot.kind == Slot::Kind::weight && slot.space == space))
      bytes += step.slot_bytes[i];
  }
  return bytes;
}

Json forecast(const Syllabus& syllabus, const Strategy& strategy,
              const std::shared_ptr<Workshop>& compiler, std::vector<Tensor> batch) {
  const int64_t size = std::max<int64_t>(strategy.data, 1) * strategy.pipeline * strategy.tensor;
  const Mesh first(strategy, size, 0);
  const std::vector<Port>& ports = syllabus.network->inputs;
  const Samples samples(ports, batch);
  const Types micro_batch =
      samples.micro_batch(std::span(batch).first(ports.size()), strategy.micro_batches);
  if (batch.size() == ports.size())
    batch.push_back(labels_for(syllabus, first, micro_batch, samples.count,
                               samples.count / strategy.micro_batches));
  const Partition partition(syllabus, first, micro_batch);

  // The ranks of a stage differ only in which elements they hold.
  Json stages = Json::array(), ranks = Json::array();
  for (int64_t stage = 0; stage < strategy.pipeline; ++stage) {
    Division division(syllabus, Mesh(strategy, size, first.rank_of(0, stage, 0)));
    division.partition = partition;
    stages.push_back(forecast_rank(division, compiler, batch));
  }
  for (int64_t rank = 0; rank < size; ++rank) {
    const int64_t stage = first.stage_of(rank);
    Json& own = ranks.emplace_back(
        Json{{"rank", rank}, {"replica", first.replica_of(rank)}, {"stage", stage}});
    for (const char* key : {"state_bytes", "memory_bytes", "sent_bytes"})
      own[key] = stages[stage][key];
  }
  return {{"device", compiler->device().name()},
          {"strategy", spelled(first.strategy)},
          {"stages", stages},
          {"ranks", ranks}};
}

}  // namespace graft
