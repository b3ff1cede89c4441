#include "runtime/executor.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "ops/gather.h"

namespace graft {

Binding::Binding(std::shared_ptr<const Program> compiled, Ints values)
    : program(std::move(compiled)),
      symbols(std::move(values)),
      memory(plan_memory(*program, symbols)) {
  for (const Step& step : program->steps) {
    StepSizes& sizes = steps.emplace_back();
    if (step.provider == nullptr) {
      sizes.amount = step.bytes.evaluate(symbols);
    } else if (std::ranges::any_of(step.region.outputs, [&](Value output) {
                 return count_of(evaluate(output.shape(), symbols)) > 0;
               })) {
      sizes.amount = step.recipe.tasks.evaluate(symbols);
      if (step.provider->needs_view())
        sizes.view = std::make_unique<RegionView>(step.region, symbols);
    }
  }
  for (const Output& output : program->graph.outputs)
    output_shapes.push_back(evaluate(output.value.shape(), symbols));
}

struct Executor::Lease {
  std::map<const Device*, std::pair<Buffer, int64_t>> arenas;  ///< Each with its size.
  std::map<const Device*, std::shared_ptr<graft_stream>> streams;
};

namespace {

class Run {
 public:
  Run(const Binding& binding, Executor::Lease& lease, std::span<const Tensor> inputs)
      : binding_(binding), program_(*binding.program), lease_(lease) {
    for (const auto& [space, bytes] : binding.memory.arena_bytes)
      if (auto& arena = lease.arenas[space]; arena.second < bytes) {
        arena = {};
        arena = {allocate(space, bytes), bytes};
      }
    for (size_t i = 0; i < binding.output_shapes.size(); ++i)
      outputs.emplace_back(program_.graph.outputs[i].value.dtype(), binding.output_shapes[i]);
    places_.reserve(program_.slots.size());
    for (const Slot& slot : program_.slots) places_.push_back(locate(slot, inputs));
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  /// After a failure, a device may still be using memory that is about to be freed.
  ~Run() {
    try {
      finish();
    } catch (const Error&) {
      // The first failure is the one to report.
    }
  }

  void step(size_t i) {
    const Step& step = program_.steps[i];
    const Binding::StepSizes& sizes = binding_.steps[i];
    if (sizes.amount == 0) return;
    if (step.provider == nullptr) return copy(step.slots[0], step.slots[1], sizes.amount);
    try {
      launch(step, sizes);
    } catch (const Error& error) {
      throw error.at(step.region.anchor->label());
    }
  }

  void check_statuses() {
    finish();
    for (const Step* step : checked_) {
      Status status{};
      if (const Device* space = program_.slots[step->status].space) {
        space->download(nullptr, &status, address(*space, step->status), sizeof status);
      } else {
        std::memcpy(&status, host(step->status), sizeof status);
      }
      if (status.site != 0)
        throw out_of_range(status.index, status.size)
            .at(step->recipe.checked.at(status.site - 1)->label());
    }
  }

  std::vector<Tensor> outputs;

 private:
  struct Place {
    void* memory;
    uint64_t offset = 0;
  };

  Place locate(const Slot& slot, std::span<const Tensor> inputs) const {
    if (slot.kind == Slot::Kind::input) return {inputs[slot.port].data()};
    if (slot.kind == Slot::Kind::output) return {outputs[slot.port].data()};
    if (slot.kind == Slot::Kind::weight) return {slot.weight->memory, slot.weight->offset};
    return {lease_.arenas[slot.space].first.memory,
            static_cast<uint64_t>(binding_.memory.offsets[places_.size()])};
  }

  char* host(int slot) const {
    return static_cast<char*>(places_[slot].memory) + places_[slot].offset;
  }
  graft_buffer address(const Device& device, int slot) const {
    return slot == Step::none ? graft_buffer{}
                              : device.address(places_[slot].memory, places_[slot].offset);
  }

  graft_stream* stream(const Device& device) {
    const auto found = lease_.streams.find(&device);
    if (found != lease_.streams.end()) return found->second.get();
    return (lease_.streams[&device] = device.create_stream()).get();
  }

  void finish() {
    for (const auto& [device, stream] : lease_.streams) device->finish(stream.get());
  }

  void copy(int from, int to, int64_t bytes) {
    if (const Device* target = program_.slots[to].space) {
      target->upload(stream(*target), address(*target, to), host(from), bytes);
    } else if (const Device* source = program_.slots[from].space) {
      source->download(stream(*source), host(to), address(*source, from), bytes);
      source->finish(stream(*source));
    } else {
      std::memcpy(host(to), host(from), bytes);
    }
  }

  void launch(const Step& step, const Binding::StepSizes& sizes) {
    Device& device = step.provider->device;
    graft_stream* queue = device.space() != nullptr ? stream(device) : nullptr;
    if (step.status != Step::none) {
      static constexpr Status clear{};
      if (device.space() == nullptr) std::memcpy(host(step.status), &clear, sizeof clear);
      if (device.space() != nullptr)
        device.upload(queue, address(device, step.status), &clear, sizeof clear);
      checked_.push_back(&step);
    }
    buffers_.clear();
    for (const int slot : step.slots) buffers_.push_back(address(device, slot));
    step.kernel->launch(step.region,
                        {.size = sizeof(graft_launch),
                         .stream = queue,
                         .buffer_count = buffers_.size(),
                         .buffers = buffers_.data(),
                         .region = sizes.view ? &sizes.view->view : nullptr,
                         .symbol_count = binding_.symbols.size(),
                         .symbols = binding_.symbols.data(),
                         .tasks = sizes.amount,
                         .scratch = address(device, step.scratch),
                         .scratch_bytes = static_cast<uint64_t>(step.recipe.scratch_bytes),
                         .status = address(device, step.status)});
  }

  const Binding& binding_;
  const Program& program_;
  Executor::Lease& lease_;
  std::vector<Place> places_;
  std::vector<graft_buffer> buffers_;
  std::vector<const Step*> checked_;
};

}  // namespace

Executor::Executor() = default;
Executor::~Executor() = default;

std::vector<Tensor> Executor::run(const Binding& binding, std::span<const Tensor> inputs,
                                  const Observer& observer) {
  std::unique_ptr<Lease> lease;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    lease = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!lease) lease = std::make_unique<Lease>();

  std::vector<Tensor> outputs;
  {
    Run run(binding, *lease, inputs);
    for (size_t i = 0; i < binding.steps.size(); ++i) {
      if (observer) observer(i);
      run.step(i);
    }
    run.check_statuses();
    outputs = std::move(run.outputs);
  }
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(lease));
  return outputs;
}

}  // namespace graft
