#include "runtime/executor.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "cluster/job.h"
#include "compile/placer.h"
#include "device/resident.h"
#include "ops/collective.h"
#include "ops/gather.h"
#include "runtime/dispatch.h"
#include "runtime/supervisor.h"

namespace graft {
namespace {

void check_status(const Step& step, const void* statuses) {
  Status status{};
  std::memcpy(&status, static_cast<const char*>(statuses) + step.status_offset, sizeof status);
  if (status.site == 0) return;
  const std::vector<const Node*>& picking = step.recipe.checked;
  const bool is_known = status.site > 0 && status.site <= std::ssize(picking);
  throw out_of_range(status.index, status.size)
      .at((is_known ? picking[status.site - 1] : step.region.anchor)->label());
}

/// Streams have a timeout of their own. Collectives and witnesses need the caller's thread.
bool needs_supervisor(const Program& program, const RunMode& mode) {
  return mode.watch != nullptr && mode.watch->timeout && !program.device->driver()->has_streams() &&
         !program.has_collectives && !mode.witness;
}

class Run {
 public:
  Run(const Binding& binding, std::span<const Tensor> inputs, const RunMode& mode)
      : binding_(binding),
        program_(*binding.program),
        device_(*program_.device),
        mode_(mode),
        inputs_(inputs),
        places_(program_.slots.size()),
        spared_(program_.steps.size()),
        outputs_(program_.departures.size()),
        dispatch_(device_) {
    dispatch_.hold(binding.program);
    if (mode.tracks) recorder_ = std::make_unique<Recorder>(mode.tracks, program_);
    if (device_.driver()->has_streams() && (recorder_ || can_be_stopped()))
      dispatch_.meanwhile = [this] {
        if (recorder_) recorder_->sweep();
        if (can_be_stopped() && !has_committed_) mode_.watch->listen();
      };
    for (const auto& [piece, bytes] : binding.memory.piece_bytes)
      dispatch_.hold(
          (arenas_[piece] = device_.memory(piece.first).take(bytes, Allocator::Use::run)).owner);
    for (size_t slot = 0; slot < places_.size(); ++slot) places_[slot] = locate(slot);
    for (size_t port = 0; port < inputs.size(); ++port) welcome(inputs[port], port);
    for (size_t port = 0; port < outputs_.size(); ++port)
      if (const Passage& departure = program_.departures[port];
          departure.input && departure.donor) {
        outputs_[port] = inputs[*departure.input];
      } else if (stays(port)) {
        retain(port);
      }
  }

  Outcome run() {
    program_.has_collectives ? keep_in_step() : go(0, program_.commitment);
    if (mode_.may_commit || program_.commitment < program_.steps.size()) {
      drain();
      check_statuses();
      if (mode_.may_commit && !mode_.may_commit(outputs_))
        return {std::move(outputs_), std::move(spared_)};
      has_committed_ = true;
      go(program_.commitment, program_.steps.size());
    }

    const Fence computed = results_.empty() ? Fence() : dispatch_.record(Lane::compute);
    for (size_t port = 0; port < outputs_.size(); ++port)
      if (const Passage& departure = program_.departures[port]; stays(port) && !departure.input)
        outputs_[port] = {program_.graph.outputs[port].value.dtype(), binding_.output_shapes[port],
                          std::make_shared<DeviceElements>(device_.shared_from_this(),
                                                           result(departure.slot), computed)};
    if (recorder_) drain();
    must_finish_ ? dispatch_.finish() : dispatch_.leave();
    check_statuses();
    return {std::move(outputs_), std::move(spared_)};
  }

  /// If it is, another thread goes on using this run and all that it refers to.
  bool is_hung() const { return supervisor_ && supervisor_->has_given_up(); }

 private:
  class Showing final : public Scene {
   public:
    Showing(Run& run, size_t index) : Scene(run.binding_, index), run_(run) {}

    void carry_out() override {
      run_.carry_out(index);
      run_.drain();
      if (step.status != Step::none) check_status(step, run_.copy_of(step.status).data());
    }
    Tensor bytes(size_t position) const override { return run_.copy_of(step.slots[position]); }

   private:
    Run& run_;
  };

  struct Place {
    void* memory = nullptr;
    uint64_t offset = 0;
  };

  /// All collectives come before the commitment.
  void keep_in_step() try {
    for (const Tensor& input : inputs_) dispatch_.hold(input.owner());
    must_finish_ = true;
    take_steps(0, program_.commitment);
    drain();
  } catch (const std::exception& error) {
    dispatch_.give_up(error.what());
    throw;
  }

  bool can_be_stopped() const { return mode_.watch != nullptr && mode_.watch->can_be_stopped(); }

  void go(size_t first, size_t end) {
    if (!needs_supervisor(program_, mode_)) return take_steps(first, end);
    supervisor_ = std::make_unique<Supervisor>(program_, *mode_.watch, !has_committed_);
    supervisor_->see_through([=, this] { take_steps(first, end); });
  }

  void take_steps(size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) {
      const Step& step = program_.steps[i];
      for (const size_t awaited : step.waits) wait(step.lane, awaited);
      if (binding_.steps[i].amount > 0 && !spared_[i]) take_step(i);
      if (step.is_awaited) mark(i);
    }
  }

  void take_step(size_t i) {
    if (supervisor_) return supervisor_->announce(i), carry_out(i);
    if (mode_.watch != nullptr && !has_committed_) mode_.watch->check();
    if (!mode_.witness) return carry_out(i);
    drain();
    Showing scene(*this, i);
    mode_.witness(scene);
  }

  void drain() {
    if (recorder_) recorder_->follow(program_.steps.size());
    dispatch_.drain();
    if (recorder_) recorder_->sweep();
  }

  void mark(size_t step) {
    const Lane lane = program_.steps[step].lane;
    lane == Lane::network ? void(posts_[step] = dispatch_.posted())
                          : void(fences_[step] = dispatch_.record(lane));
  }

  /// A stream cannot wait for the network, so the host does that for it.
  void wait(Lane lane, size_t step) {
    if (recorder_ && lane == Lane::host) recorder_->follow(step + 1);
    program_.steps[step].lane == Lane::network ? dispatch_.wait_for_network(posts_.at(step))
                                               : dispatch_.wait(lane, fences_.at(step));
  }

  bool stays(size_t port) const {
    const Passage& departure = program_.departures[port];
    if (port >= mode_.staying.size() || !mode_.staying[port]) return false;
    return departure.input ? elements_on(device_, inputs_[*departure.input]) != nullptr
                           : departure.slot != Step::none;
  }

  bool host_reads(size_t input) const {
    for (size_t port = 0; port < outputs_.size(); ++port)
      if (const Passage& departure = program_.departures[port];
          departure.input == input && !departure.donor && !stays(port))
        return true;
    return program_.arrivals[input].host_reads;
  }

  Place locate(size_t id) {
    const Slot& slot = program_.slots[id];
    if (slot.kind == Slot::Kind::weight) return {slot.weight->memory, slot.weight->offset};
    if (slot.kind == Slot::Kind::input) {
      const Tensor& input = inputs_[slot.port];
      if (input.resident() == nullptr) return {input.data()};
      if (elements_on(device_, input) != nullptr && !host_reads(slot.port)) return {};
      const Tensor downloaded = input.to_host();
      dispatch_.hold(downloaded.owner());
      return {downloaded.data()};
    }
    if (slot.kind == Slot::Kind::output) {
      if (stays(slot.port)) return {};
      outputs_[slot.port] = host_output(slot);
      dispatch_.hold(outputs_[slot.port].owner());
      must_finish_ = true;
      return {outputs_[slot.port].data()};
    }
    return {arenas_[{slot.space, binding_.memory.pieces[id]}].memory,
            static_cast<uint64_t>(binding_.memory.offsets[id])};
  }

  Tensor host_output(const Slot& slot) const {
    const Passage& departure = program_.departures[slot.port];
    if (departure.donor && departure.steps.empty() &&
        inputs_[*departure.donor].resident() == nullptr)
      return inputs_[*departure.donor];
    const Ints& shape = binding_.output_shapes[slot.port];
    return mode_.recycler != nullptr ? mode_.recycler->tensor(slot.value.dtype(), shape)
                                     : Tensor(slot.value.dtype(), shape);
  }

  void spare(const Passage& passage) {
    for (const size_t step : passage.steps) spared_[step] = true;
  }

  /// An input that is on the device already is used where it lies.
  void welcome(const Tensor& input, size_t port) {
    const Passage& arrival = program_.arrivals[port];
    if (arrival.slot == Step::none) return;
    const DeviceElements* elements = elements_on(device_, input);
    if (elements == nullptr && device_.staging() == Space::pinned) return;
    dispatch_.hold(elements != nullptr ? elements->buffer.owner : input.owner());
    // The caller may change its own memory as soon as the call returns.
    must_finish_ |= elements == nullptr || elements->is_lent;
    if (elements == nullptr) return;
    spare(arrival);
    places_[arrival.slot] = {elements->buffer.memory, elements->buffer.offset};
    dispatch_.wait(Lane::compute, elements->written);
  }

  void retain(size_t port) {
    const Passage& departure = program_.departures[port];
    spare(departure);
    if (departure.input) {
      const Tensor& input = inputs_[*departure.input];
      outputs_[port] = {input.dtype(), binding_.output_shapes[port],
                        std::shared_ptr<const Resident>(input.owner(), input.resident())};
    } else if (const DeviceElements* old =
                   departure.donor ? elements_on(device_, inputs_[*departure.donor]) : nullptr) {
      settle_at(departure.slot, old->buffer);
    } else if (program_.slots[departure.slot].kind != Slot::Kind::provided) {
      result(departure.slot);
    }
  }

  void settle_at(int slot, const Buffer& buffer) {
    results_[slot] = buffer;
    places_[slot] = {buffer.memory};
    dispatch_.hold(buffer.owner);
  }

  /// Gives the slot memory that outlives the run, unless it has some.
  const Buffer& result(int slot) {
    if (!results_.contains(slot))
      settle_at(
          slot,
          device_.memory(Space::device).take(binding_.slot_bytes[slot], Allocator::Use::result));
    return results_[slot];
  }

  char* host(int slot) const {
    return static_cast<char*>(places_[slot].memory) + places_[slot].offset;
  }
  graft_buffer address(const Device& device, int slot, uint64_t offset = 0) const {
    return slot == Step::none ? graft_buffer{}
                              : device.address(places_[slot].memory, places_[slot].offset + offset);
  }

  Tensor copy_of(int slot) const {
    const Tensor bytes(DType::u8, {binding_.slot_bytes[slot]});
    if (program_.slots[slot].space == Space::device) {
      device_.download(nullptr, bytes.data(), address(device_, slot), bytes.bytes());
    } else if (bytes.count() > 0) {
      std::memcpy(bytes.data(), host(slot), bytes.bytes());
    }
    return bytes;
  }

  void carry_out(size_t i) {
    const Step& step = program_.steps[i];
    const auto start = recorder_ ? Recorder::Time::now() : Recorder::Time::time_point();
    try {
      step.provider == nullptr ? copy(step, binding_.steps[i].amount)
      : step.is_collective()   ? exchange(i)
                               : launch(i);
    } catch (const Error& error) {
      if (step.provider == nullptr) throw;
      throw error.at(step.region.anchor->label());
    }
    if (step.lane == Lane::network) return;
    if (step.lane == Lane::host || !device_.driver()->has_streams()) {
      if (recorder_) recorder_->note(i, start);
    } else if (recorder_ || device_.driver()->timeout) {
      const Fence end = dispatch_.record(step.lane);
      if (device_.driver()->timeout) end.mark_as_end_of(step.title());
      if (recorder_) recorder_->expect(i, start, end), recorder_->sweep();
    }
  }

  void copy(const Step& step, int64_t bytes) {
    const int from = step.slots[0];
    const int to = step.slots[1];
    if (step.lane == Lane::upload) {
      device_.upload(dispatch_.stream(step.lane), address(device_, to), host(from), bytes);
    } else if (step.lane == Lane::download) {
      device_.download(dispatch_.stream(step.lane), host(to), address(device_, from), bytes);
    } else {
      std::memcpy(host(to), host(from), bytes);
    }
  }

  void exchange(size_t i) {
    const Step& step = program_.steps[i];
    const Exchange work = exchange_of(*step.region.anchor, binding_.symbols);
    const int from = step.slots[0], to = step.slots[1];
    if (step.lane != Lane::network)
      return dispatch_.start(step.lane, work, address(device_, from), address(device_, to));
    const auto send = [work, from = host(from), to = host(to)] {
      Job::current().carry_out(work, from, to);
    };
    dispatch_.post(recorder_ ? recorder_->noting(i, send) : send);
  }

  void launch(size_t i) {
    const Step& step = program_.steps[i];
    const Device& device = step.provider->device;
    const size_t inputs = step.region.inputs.size();
    const bool allocates = step.provider->has(GRAFT_ALLOCATES_OUTPUTS);
    std::vector<graft_memory*> allocated(allocates ? step.region.outputs.size() : 0);
    buffers_.clear();
    for (const int slot : step.slots)
      buffers_.push_back(
          address(device, allocates && buffers_.size() >= inputs ? Step::none : slot));
    if (step.status != Step::none) checked_.push_back(&step);
    must_finish_ |= step.status != Step::none;
    graft_launch how = binding_.launch_of(i);
    how.stream = dispatch_.stream(step.lane);
    how.buffers = buffers_.data();
    how.scratch = address(device, how.scratch_bytes > 0 ? step.scratch : Step::none);
    how.status = address(device, step.status, step.status_offset);
    how.allocated = allocated.data();
    step.kernel->launch(step.region, how);
    if (allocates) adopt(std::span(step.slots).subspan(inputs), allocated);
  }

  void adopt(std::span<const int> slots, const std::vector<graft_memory*>& allocated) {
    // All are held before any is counted, which may fail while the kernel is running.
    std::vector<Allocator::Memory> owned;
    for (graft_memory* memory : allocated)
      dispatch_.hold(owned.emplace_back(memory != nullptr ? device_.own(memory) : nullptr));
    for (size_t i = 0; i < slots.size(); ++i) {
      const int64_t bytes = binding_.slot_bytes[slots[i]];
      if (!owned[i] && bytes > 0) throw failure("its provider did not allocate output {}", i);
      if (owned[i]) settle_at(slots[i], device_.memory(Space::device).adopt(owned[i], bytes));
    }
  }

  void check_statuses() const {
    for (const Step* step : checked_)
      check_status(*step, host(step->lane == Lane::host ? program_.host_statuses
                                                        : program_.device_statuses));
  }

  const Binding& binding_;
  const Program& program_;
  Device& device_;
  const RunMode& mode_;
  const std::span<const Tensor> inputs_;
  std::vector<Place> places_;  ///< By slot.
  std::vector<bool> spared_;   ///< By step.
  std::map<MemoryPlan::Piece, Buffer> arenas_;
  std::map<int, Buffer> results_;     ///< By slot.
  std::map<size_t, Fence> fences_;    ///< By step.
  std::map<size_t, uint64_t> posts_;  ///< The same, in the network's lane.
  std::vector<graft_buffer> buffers_;
  std::vector<const Step*> checked_;
  std::vector<Tensor> outputs_;
  bool must_finish_ = false, has_committed_ = false;
  std::unique_ptr<Recorder> recorder_;
  std::unique_ptr<Supervisor> supervisor_;
  Dispatch dispatch_;
};

}  // namespace

Outcome execute(const Binding& binding, std::span<const Tensor> inputs, const RunMode& mode) {
  if (!needs_supervisor(*binding.program, mode)) return Run(binding, inputs, mode).run();

  std::vector<Tensor> owned(inputs.begin(), inputs.end());
  for (Tensor& input : owned)
    if (!input.owner() && input.count() > 0) input = cloned(input);
  auto run = std::make_unique<Run>(binding, owned, mode);
  try {
    return run->run();
  } catch (...) {
    if (!run->is_hung()) throw;
    Devices devices = {binding.program->device->shared_from_this()};
    for (const Step& step : binding.program->steps)
      if (step.provider != nullptr) devices.push_back(step.provider->device.shared_from_this());
    std::ignore = new std::tuple(std::move(run), binding.shared_from_this(), owned, devices);
    throw;
  }
}

}  // namespace graft
