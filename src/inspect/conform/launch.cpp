#include "inspect/conform/launch.h"

#include <algorithm>
#include <cstring>
#include <deque>

#include "base/error.h"
#include "device/guarded.h"
#include "device/region_view.h"
#include "inspect/conform/backlog.h"
#include "inspect/conform/compare.h"
#include "inspect/conform/worker.h"

namespace graft::conform {
namespace {

/// In a float of any width, this is a NaN.
constexpr std::byte garbage{0xff};

class Launch {
 public:
  Launch(const Step& step, const Ints& symbols, Timing timing)
      : step_(step),
        symbols_(symbols),
        timing_(timing),
        provider_(*step.provider),
        device_(provider_.device),
        stream_(*device_.driver()) {
    if (provider_.needs_view()) view_.emplace(step.region, symbols);
  }

  Launched run(const std::vector<Tensor>& inputs) {
    announce("setting up the kernel's buffers");
    for (size_t i = 0; i < inputs.size(); ++i) add_input(i, inputs[i]);
    const size_t read_only = guarded_.size();
    for (size_t i = 0; i < step_.region.outputs.size(); ++i) add_output(i);
    const Guarded* status = step_.recipe.checked.empty()
                                ? nullptr
                                : &add("the status words", sizeof(Status), std::byte{0});
    timing_ == Timing::alone ? run_alone(arguments(status)) : run_queued(arguments(status));

    for (const Guarded& buffer : guarded_) buffer.fetch();
    for (const Guarded& buffer : guarded_) buffer.check_guards();
    for (size_t i = 0; i < read_only; ++i) guarded_[i].check_contents();
    Launched launched;
    for (size_t i = 0; i < step_.region.outputs.size(); ++i)
      launched.outputs.push_back(collect(i, read_only + i));
    if (status != nullptr) std::memcpy(&launched.status, status->after().data(), sizeof(Status));
    announce("freeing the kernel's buffers");
    return launched;
  }

 private:
  Ints stored_shape(Value value) const { return evaluate(value.type().stored_shape(), symbols_); }
  size_t bytes_of(Value value) const { return value.type().bytes().evaluate(symbols_); }
  std::string role(std::string_view kind, size_t i, Value value) const {
    return sformat("{} {} ({}{}{})", kind, i, value.dtype(), evaluate(value.shape(), symbols_),
                   value.type().layout);
  }

  const Guarded& add(std::string role, size_t bytes, std::byte fill, size_t skew = 0) {
    const Space staging = timing_ == Timing::queued ? device_.staging() : Space::host;
    const Guarded& buffer = guarded_.emplace_back(device_, staging, std::move(role), bytes, skew);
    std::ranges::fill(buffer.before(), fill);
    return buffer;
  }

  void add_input(size_t i, const Tensor& stored) {
    const Value value = step_.region.inputs[i];
    const bool is_weight = std::ranges::count(step_.region.weights, value) > 0;
    if (is_weight && provider_.has(GRAFT_OWNS_WEIGHTS)) return buffers_.push_back({});
    // A user's array is used where it lies.
    const size_t skew =
        device_.space() == Space::host && !is_weight ? element_bytes(value.dtype()) : 0;
    const Guarded& buffer = add(role("input", i, value), bytes_of(value), garbage, skew);
    std::copy_n(static_cast<const std::byte*>(stored.data()), bytes_of(value),
                buffer.before().data());
    buffers_.push_back(buffer.address());
  }

  void add_output(size_t i) {
    const Value value = step_.region.outputs[i];
    buffers_.push_back(provider_.has(GRAFT_ALLOCATES_OUTPUTS)
                           ? graft_buffer{}
                           : add(role("output", i, value), bytes_of(value), unwritten).address());
  }

  graft_launch arguments(const Guarded* status) {
    const int64_t each = view_ ? step_.kernel->workspace(view_->view)
                               : step_.recipe.scratch_bytes.evaluate(symbols_);
    const int64_t all = view_ ? each : each * step_.recipe.workers;
    allocated_.resize(provider_.has(GRAFT_ALLOCATES_OUTPUTS) ? step_.region.outputs.size() : 0);
    return {.size = sizeof(graft_launch),
            .stream = stream_.handle(),
            .buffer_count = buffers_.size(),
            .buffers = buffers_.data(),
            .region = view_ ? &view_->view : nullptr,
            .symbol_count = symbols_.size(),
            .symbols = symbols_.data(),
            .tasks = step_.recipe.tasks.evaluate(symbols_),
            .scratch = all > 0 ? add("the scratch memory", all, garbage).address() : graft_buffer{},
            .scratch_bytes = static_cast<uint64_t>(each),
            .status = status != nullptr ? status->address() : graft_buffer{},
            .allocated = allocated_.data()};
  }

  void start(const graft_launch& launch) {
    announce("running the kernel");
    step_.kernel->launch(step_.region, launch);
    for (graft_memory* memory : allocated_)
      owned_.push_back(memory != nullptr ? device_.own(memory) : nullptr);
    // A plugin may not count on these once `launch` has returned.
    std::ranges::fill(buffers_, graft_buffer{});
    view_.reset();
  }

  void run_alone(const graft_launch& launch) {
    for (const Guarded& buffer : guarded_) buffer.send(nullptr);
    start(launch);
    stream_.record().wait();
  }

  void run_queued(const graft_launch& launch) {
    const Backlog backlog(device_);
    const Stream supply(*device_.driver());
    backlog.queue_on(supply);
    for (const Guarded& buffer : guarded_) buffer.send(supply.handle());
    const Fence supplied = supply.record();
    stream_.wait(supplied);
    start(launch);
    stream_.record().wait();
    supplied.wait();
  }

  Tensor collect(size_t i, size_t buffer) const {
    const Value value = step_.region.outputs[i];
    Tensor stored(value.dtype(), stored_shape(value));
    if (owned_.empty()) {
      std::ranges::copy(guarded_[buffer].after(), static_cast<std::byte*>(stored.data()));
    } else if (owned_[i]) {
      device_.download(nullptr, stored.data(), device_.address(owned_[i].get(), 0), stored.bytes());
    } else if (stored.count() > 0) {
      throw failure("it did not allocate {}", role("output", i, value));
    }
    return stored;
  }

  const Step& step_;
  const Ints& symbols_;
  const Timing timing_;
  const Provider& provider_;
  Device& device_;
  const Stream stream_;
  std::optional<RegionView> view_;
  std::deque<Guarded> guarded_;  ///< Inputs, outputs, and then the rest.
  std::vector<graft_buffer> buffers_;
  std::vector<graft_memory*> allocated_;
  std::vector<Allocator::Memory> owned_;
};

}  // namespace

Launched launch(const Step& step, const std::vector<Tensor>& inputs, const Ints& symbols,
                Timing timing) {
  return Launch(step, symbols, timing).run(inputs);
}

}  // namespace graft::conform
