#include "runtime/runner.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "cluster/job.h"
#include "runtime/inputs.h"
#include "runtime/watch.h"

namespace graft {
namespace {

/// For each position in the model.
constexpr size_t most_bindings = 64;

template <class List>
const auto& move_to_front(List& list, typename List::iterator item) {
  std::rotate(list.begin(), item, item + 1);
  return list.front();
}

/// Tells the devices when a run ends, however it does.
class Running {
 public:
  explicit Running(const Devices& devices) : devices_(devices) {}
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() {
    for (const auto& device : devices_) device->driver()->release(device->calls().rest);
  }

 private:
  const Devices& devices_;
};

}  // namespace

Runner::Runner(std::unique_ptr<Model> model, const Settings& settings)
    : Runner(std::move(model), std::make_shared<Compiler>(settings)) {}

Runner::Runner(std::unique_ptr<Model> model, std::shared_ptr<Compiler> compiler,
               size_t most_programs)
    : model_(std::move(model)),
      start_(std::make_shared<const Entry>(first_entry(model_->inputs))),
      compiler_(std::move(compiler)),
      most_programs_(most_programs) {}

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
                              const Arrival& arrival) {
  const std::lock_guard compiling(compiler_->mutex);
  if (std::optional<Bound> meanwhile = find(*entry, arrival)) return std::move(*meanwhile);
  Trace traced = trace(*model_, entry, frame, !compiler_->settings().deterministic);
  const auto fresh = std::make_shared<Compiled>(Compiled{std::move(traced.stage)});
  if (!traced.graph.outputs.empty()) {
    fresh->program = compiler_->compile(traced.graph);
    ++programs_compiled_;
  }
  if (const std::optional<Exit>& exit = fresh->stage.exit; exit && !exit->arguments.empty())
    fresh->fallback =
        compiler_->leave_to_host(*exit->call->origin, "sequences that vary are kept on the host");
  {
    const std::lock_guard lock(mutex_);
    auto& [compiled, bound, has_overflowed] = versions_[entry->state.position];
    compiled.push_front(fresh);
    if (compiled.size() > most_programs_) {
      compiled.pop_back();
      if (!std::exchange(has_overflowed, true))
        warn(
            sformat("{} was compiled for over {} sizes, and only so many are kept; pad the inputs "
                    "to fewer sizes",
                    model_->name, most_programs_));
    }
  }
  return find(*entry, arrival).value();
}

std::shared_ptr<const Binding> Runner::prepare(const std::vector<Tensor>& inputs) {
  const Frame frame{Data(inputs.begin(), inputs.end())};
  const Arrival arrival(*start_, frame);
  const std::optional<Bound> bound = find(*start_, arrival);
  return bound ? bound->binding : compile(start_, frame, arrival).binding;
}

std::vector<Tensor> Runner::run_stages(std::vector<Tensor> given, const RunOptions& options,
                                       RunMode mode, const Timer& timer) {
  Frame frame{Data(std::move_iterator(given.begin()), std::move_iterator(given.end()))};
  const bool is_told_what_stays = !mode.staying.empty();
  const Running running(compiler_->devices());
  Watch watch(device().driver()->timeout, options.poll);
  mode.recycler = recycler_.get();
  if (watch.is_needed()) mode.observer = [&](size_t) { watch.check(); };
  RunRecord record;
  std::set<std::shared_ptr<const Compiled>> seen;
  for (std::shared_ptr<const Entry> entry = start_;;) {
    const Arrival arrival(*entry, frame);
    std::optional<Bound> bound = find(*entry, arrival);
    if (!bound) bound = watch.excuse([&] { return compile(entry, frame, arrival); });
    const auto& [stage, program, fallback] = *bound->compiled;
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
      if (timer) mode.timer = [&](size_t step, double seconds) { timer(binding, step, seconds); };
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
                                const RunOptions& options, const Timer& timer) {
  try {
    std::vector<Tensor> inputs = checked_inputs(model_->inputs, given, model_.get());
    model_->check_unchanged();
    std::vector<Tensor> outputs = run_stages(std::move(inputs), options, {}, timer);
    write_back(*model_, given, outputs, options.write_borrowed);
    if (runs_++ == 0) {
      const std::lock_guard compiling(compiler_->mutex);
      compiler_->warn_of_unknown_names();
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
  return {{"kernels_compiled", compiler_->cache().compiled},
          {"kernels_cached", compiler_->cache().loaded},
          {"programs", programs_compiled_},
          {"runs", runs_},
          {"device_bytes", memory.held()},
          {"peak_device_bytes", memory.peak()}};
}

}  // namespace graft
