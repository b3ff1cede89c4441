#include "runtime/runner.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "runtime/inputs.h"

namespace graft {
namespace {

/// For each position in the model.
constexpr size_t most_programs = 32, most_bindings = 64;

template <class List>
const auto& move_to_front(List& list, typename List::iterator item) {
  std::rotate(list.begin(), item, item + 1);
  return list.front();
}

}  // namespace

Runner::Runner(std::unique_ptr<Model> model, const Settings& settings)
    : model_(std::move(model)),
      start_(std::make_shared<const Entry>(first_entry(model_->inputs))),
      compiler_(settings) {}

std::optional<Runner::Bound> Runner::find(const Entry& entry, const Arrival& arrival) {
  const std::lock_guard lock(mutex_);
  auto& [compiled, bound] = versions_[entry.state.position];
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
  const std::lock_guard compiling(compiling_);
  if (std::optional<Bound> meanwhile = find(*entry, arrival)) return std::move(*meanwhile);
  Trace traced = trace(*model_, entry, frame);
  const auto fresh = std::make_shared<Compiled>(Compiled{std::move(traced.stage)});
  if (!traced.graph.outputs.empty()) {
    fresh->program = compiler_.compile(traced.graph);
    ++programs_compiled_;
  }
  {
    const std::lock_guard lock(mutex_);
    auto& compiled = versions_[entry->state.position].compiled;
    compiled.push_front(fresh);
    if (compiled.size() > most_programs) compiled.pop_back();
  }
  return find(*entry, arrival).value();
}

std::vector<Tensor> Runner::run_stages(Frame frame, const RunMode& mode) {
  std::vector<Performance> performances;
  std::set<const Program*> seen;
  for (std::shared_ptr<const Entry> entry = start_;;) {
    const Arrival arrival(*entry, frame);
    std::optional<Bound> bound = find(*entry, arrival);
    if (!bound) bound = compile(entry, frame, arrival);
    const Stage& stage = bound->compiled->stage;
    std::vector<Tensor> outputs;
    if (const auto& binding = bound->binding) {
      std::vector<Tensor> inputs;
      for (const size_t slot : stage.inputs) inputs.push_back(std::get<Tensor>(frame.slots[slot]));
      Outcome outcome = execute(*binding, inputs, {mode.outputs_stay || stage.exit, mode.observer});
      outputs = std::move(outcome.outputs);
      if (seen.insert(binding->program.get()).second)
        performances.push_back({binding, std::move(outcome.spared)});
    }
    if (!stage.exit) {
      const std::lock_guard lock(mutex_);
      last_run_ = std::move(performances);
      return outputs;
    }
    frame = stage.exit->follow(std::move(frame.slots), arrival.symbols, outputs);
    entry = stage.exit->next;
  }
}

std::vector<Tensor> Runner::run(const std::map<std::string, Tensor>& given, const RunMode& mode) {
  try {
    const std::vector<Tensor> inputs = checked_inputs(model_->inputs, given);
    model_->check_unchanged();
    std::vector<Tensor> outputs = run_stages({Data(inputs.begin(), inputs.end())}, mode);
    if (runs_++ == 0) {
      const std::lock_guard compiling(compiling_);
      compiler_.wishes().warn_of_unknown_names();
    }
    return outputs;
  } catch (const Error& error) {
    throw error.at(model_->name);
  } catch (const std::bad_alloc&) {
    throw failure("out of host memory").at(model_->name);
  }
}

std::vector<Performance> Runner::last_run() const {
  const std::lock_guard lock(mutex_);
  return last_run_;
}

std::map<std::string, int64_t> Runner::stats() const {
  const Allocator& memory = device().memory(device().space());
  return {{"kernels_compiled", compiler_.cache().compiled},
          {"kernels_cached", compiler_.cache().loaded},
          {"programs", programs_compiled_},
          {"runs", runs_},
          {"device_bytes", memory.held()},
          {"peak_device_bytes", memory.peak()}};
}

}  // namespace graft
