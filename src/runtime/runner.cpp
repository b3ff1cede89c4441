#include "runtime/runner.h"

#include <algorithm>
#include <set>

#include "base/alarm.h"
#include "base/error.h"
#include "cluster/job.h"
#include "runtime/inputs.h"
#include "runtime/watch.h"

namespace graft {
namespace {

/// For each position in the model.
constexpr size_t most_bindings = 64;

const std::string runs_track = "runs";

template <class List>
const auto& move_to_front(List& list, typename List::iterator item) {
  std::rotate(list.begin(), item, item + 1);
  return list.front();
}

/// Tells the devices when a run ends, however it does.
class Running {
 public:
  Running(const Workshop& workshop, const std::string& model)
      : workshop_(workshop), span_(workshop.timeline(), runs_track, model) {}
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() {
    for (const auto& device : workshop_.devices()) device->driver()->release(device->calls().rest);
    if (Timeline* timeline = workshop_.timeline())
      timeline->count("memory of " + workshop_.device().name(),
                      workshop_.device().memory(workshop_.device().space()).held());
  }

 private:
  const Workshop& workshop_;
  const Timeline::Span span_;
};

}  // namespace

Runner::Runner(std::unique_ptr<Model> model, const Settings& settings)
    : Runner(std::move(model), std::make_shared<Workshop>(settings)) {}

Runner::Runner(std::unique_ptr<Model> model, std::shared_ptr<Workshop> workshop,
               size_t most_programs)
    : model_(std::move(model)),
      start_(std::make_shared<const Entry>(first_entry(model_->inputs))),
      workshop_(std::move(workshop)),
      most_programs_(most_programs) {
  if (const Settings& settings = workshop_->settings();
      !model_->is_preprocessed && !(settings.preprocess.empty() && settings.aipp.empty()))
    throw bad_input("only a session that runs a model's file can preprocess its images")
        .remedy("leave out the options 'preprocess' and 'aipp'");
}

std::optional<Runner::Bound> Runner::find(const Entry& entry, const Arrival& arrival) {
  const std::lock_guard lock(mutex_);
  auto& [compiled, bound, has_overflowed] = versions_[entry.state.position];
  const auto seen = std::ranges::find(bound, arrival, &std::pair<Arrival, Bound>::first);
  if (seen != bound.end()) return move_to_front(bound, seen).second;
  const auto fit =
      std::ranges::find_if(compiled, [&](const auto& each) { return each->stage.admits(arrival); });
  if (fit == compiled.end()) return std::nullopt;
  Bound fresh{move_to_front(compiled, fit)};
  if (const auto& program = fresh.compiled->program)
    fresh.binding = std::make_shared<Binding>(program, arrival.symbols);
  bound.emplace_front(arrival, fresh);
  if (bound.size() > most_bindings) bound.pop_back();
  return fresh;
}

Runner::Bound Runner::compile(const std::shared_ptr<const Entry>& entry, const Frame& frame,
                              const Arrival& arrival, const RunOptions& options) {
  const std::lock_guard compiling(workshop_->mutex);
  if (std::optional<Bound> meanwhile = find(*entry, arrival)) return std::move(*meanwhile);
  model_->check_can_translate(entry->state.position, frame.slots);
  const Settings& settings = workshop_->settings();
  Trace traced =
      trace(*model_, entry, frame, !settings.deterministic && !(fixes_inputs && entry == start_));
  CompiledStage fresh{std::move(traced.stage)};
  if (!traced.graph.outputs.empty()) {
    const FiringHook reviewer = workshop_->inspector ? workshop_->inspector->reviewer() : nullptr;
    Watch watch({}, options);
    Alarm::during(watch.can_be_stopped() ? std::function([&] { watch.listen(); }) : nullptr,
                  [&] { fresh.program = workshop_->compile(traced.graph, reviewer); });
    if (reviewer) fresh.source = std::make_shared<Graph>(std::move(traced.graph));
    ++programs_compiled_;
  }
  if (const std::optional<Exit>& exit = fresh.stage.exit; exit && !exit->arguments.empty())
    fresh.fallback =
        workshop_->leave_to_host(*exit->call->origin, "sequences that vary are kept on the host");
  adopt(std::move(fresh));
  return find(*entry, arrival).value();
}

void Runner::adopt(CompiledStage fresh) {
  if (Timeline* timeline = workshop_->timeline(); timeline != nullptr && fresh.program)
    fresh.tracks = std::make_shared<Tracks>(*timeline, *fresh.program);
  const std::lock_guard lock(mutex_);
  auto& [compiled, bound, has_overflowed] = versions_[fresh.stage.entry->state.position];
  compiled.push_front(std::make_shared<CompiledStage>(std::move(fresh)));
  if (compiled.size() <= most_programs_) return;
  compiled.pop_back();
  if (!std::exchange(has_overflowed, true))
    warn(
        sformat("{} was compiled for over {} sizes, and only so many are kept; pad the inputs "
                "to fewer sizes",
                model_->name, most_programs_));
}

std::vector<std::shared_ptr<const CompiledStage>> Runner::stages() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<const CompiledStage>> all;
  for (const auto& [position, versions] : versions_)
    all.insert(all.end(), versions.compiled.begin(), versions.compiled.end());
  return all;
}

std::shared_ptr<const Binding> Runner::prepare(const std::vector<Tensor>& inputs,
                                               const RunOptions& options) {
  const Frame frame{Data(inputs.begin(), inputs.end())};
  const Arrival arrival(*start_, frame);
  const std::optional<Bound> bound = find(*start_, arrival);
  return bound ? bound->binding : compile(start_, frame, arrival, options).binding;
}

std::unique_ptr<Inspection> Runner::inspect(const std::optional<TrainingStep>& training) {
  if (!workshop_->inspector) return nullptr;
  const std::lock_guard lock(mutex_);
  if (debug_name_.empty()) debug_name_ = claim_debug_name(model_->name, workshop_->settings());
  const TrainingStep step = training.value_or(TrainingStep{inspections_++, false});
  return std::make_unique<Inspection>(*workshop_->inspector, debug_name_, step.number,
                                      step.has_loss_scale);
}

std::vector<Tensor> Runner::run_stages(std::vector<Tensor> given, const RunOptions& options,
                                       RunMode mode, std::optional<TrainingStep> training) {
  Frame frame{Data(std::move_iterator(given.begin()), std::move_iterator(given.end()))};
  const bool is_told_what_stays = !mode.staying.empty();
  const Running running(*workshop_, model_->name);
  Watch watch(device().driver()->timeout, options);
  mode.recycler = recycler_.get();
  if (watch.is_needed()) mode.watch = &watch;
  const std::unique_ptr<Inspection> inspection = mode.witness ? nullptr : inspect(training);
  if (inspection) mode.witness = [&](Scene& scene) { inspection->witness(scene); };
  RunRecord record;
  std::set<std::shared_ptr<const CompiledStage>> seen;
  for (std::shared_ptr<const Entry> entry = start_;;) {
    const Arrival arrival(*entry, frame);
    std::optional<Bound> bound = find(*entry, arrival);
    if (!bound) watch.excuse([&] { bound = compile(entry, frame, arrival, options); });
    const auto& [stage, program, fallback, source, tracks] = *bound.value().compiled;
    const bool is_new = seen.insert(bound->compiled).second;
    if (is_new && fallback) record.fallbacks.push_back(*fallback);
    std::vector<Tensor> outputs;
    if (const auto& binding = bound->binding) {
      std::vector<Tensor> inputs;
      inputs.reserve(stage.inputs.size());
      for (const size_t slot : stage.inputs) inputs.push_back(std::get<Tensor>(frame.slots[slot]));
      if (!is_told_what_stays)
        mode.staying.assign(program->departures.size(), options.on_device || stage.exit);
      if (stage.exit)
        for (const size_t output : stage.exit->read_by_host) mode.staying[output] = false;
      mode.tracks = tracks;
      if (inspection) inspection->begin_stage(source.get(), inputs);
      std::optional<Patience> patience;
      if (program->has_collectives) patience.emplace(device().driver()->timeout, options.poll);
      Outcome outcome = execute(*binding, inputs, mode);
      outputs = std::move(outcome.outputs);
      if (is_new) record.parts.push_back({binding, std::move(outcome.spared)});
    }
    if (!stage.exit) {
      recycler_->expect(outputs);
      const std::lock_guard lock(mutex_);
      last_run_ = std::move(record);
      return outputs;
    }
    watch.check();
    frame = stage.exit->follow(std::move(frame.slots), arrival.symbols, outputs);
    entry = stage.exit->next;
  }
}

std::vector<Tensor> Runner::run(const std::map<std::string, Tensor>& given,
                                const RunOptions& options, const Witness& witness) {
  try {
    std::vector<Tensor> inputs = checked_inputs(model_->inputs, given, model_.get());
    model_->check_unchanged();
    std::vector<Tensor> outputs = run_stages(std::move(inputs), options, {.witness = witness});
    write_back(*model_, given, outputs, options.write_borrowed);
    if (runs_++ == 0 && programs_compiled_ > 0) {
      const std::lock_guard compiling(workshop_->mutex);
      workshop_->warn_of_unknown_names();
    }
    return outputs;
  } catch (const Error& error) {
    throw error.at(model_->name);
  } catch (const std::bad_alloc&) {
    throw failure("out of host memory").at(model_->name);
  }
}

std::optional<RunRecord> Runner::last_run() const {
  const std::lock_guard lock(mutex_);
  return last_run_;
}

std::map<std::string, int64_t> Runner::stats() const {
  const Allocator& memory = device().memory(device().space());
  return {{"kernels_compiled", workshop_->cache().compiled},
          {"kernels_cached", workshop_->cache().loaded},
          {"programs", programs_compiled_},
          {"runs", runs_},
          {"device_bytes", memory.held()},
          {"peak_device_bytes", memory.peak()}};
}

}  // namespace graft
