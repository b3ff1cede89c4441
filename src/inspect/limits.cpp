#include "inspect/limits.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "base/log.h"
#include "ops/elementwise.h"

namespace graft {
namespace {

constexpr std::string_view probes =
#include "probes.c.inc"
    ;

/// Beyond the caches of any one processor.
constexpr int64_t memory_bytes = int64_t{512} << 20;
/// A whole number of steps for each probe, at any vector width.
constexpr int64_t grain = int64_t{24} * 64;
/// Enough that a worker who starts late does not set the time.
constexpr int64_t tasks_per_worker = 16;
/// Short enough that on a busy machine some attempts are not interrupted.
constexpr double arithmetic_seconds = 0.002;
constexpr int arithmetic_attempts = 100, memory_attempts = 12;

class Prober {
 public:
  Prober(const Provider& provider, KernelCache& cache)
      : device_(provider.device), stream_(*device_.driver()) {
    // A provider is shown a region with any source. This one has as many buffers as the probes.
    const Value x = graph_.input("x", {DType::f32, {graph_.symbols().fresh(grain)}});
    const Value y = -x;
    region_ = {.nodes = {&y.node()},
               .inputs = {x},
               .outputs = {y},
               .anchor = &y.node(),
               .domain = y.shape(),
               .spine = {{y->id, Region::no_leader}}};
    tasks_ = provider.recipe(region_, 0).workers * tasks_per_worker;
    kernel_ = provider.prepare(region_, {.source = std::string(probes)}, cache);

    Allocator& memory = device_.memory(device_.space());
    sums_ = memory.take(tasks_ * int64_t{sizeof(float)}, Allocator::Use::weight);
    floats_ = memory.take(memory_bytes, Allocator::Use::weight);
    // Pages that were never written may all be the same page.
    const std::vector<float> ones(size_t{1} << 20, 1);
    const size_t chunk = ones.size() * sizeof(float);
    for (size_t offset = 0; offset < memory_bytes; offset += chunk)
      device_.upload(nullptr, device_.address(floats_.memory, offset), ones.data(), chunk);
  }

  double flops() const {
    int64_t amount = grain;
    while (amount < INT32_MAX && best_seconds(Probe::multiply_add, amount, 4) < arithmetic_seconds)
      amount *= 2;
    return 2 * static_cast<double>(amount * tasks_) /
           best_seconds(Probe::multiply_add, amount, arithmetic_attempts);
  }

  double bytes() const {
    const int64_t grains = memory_bytes / int64_t{sizeof(float)} / tasks_ / grain;
    // Streams that were a power of two apart would compete for the same cache sets.
    const int64_t amount = ((grains - 1) | 1) * grain;
    return sizeof(float) * static_cast<double>(amount * tasks_) /
           best_seconds(Probe::read, amount, memory_attempts);
  }

 private:
  enum class Probe { multiply_add, read };

  double seconds(Probe probe, bool is_wide, int64_t amount) const {
    const graft_buffer buffers[] = {device_.address(floats_.memory, 0),
                                    device_.address(sums_.memory, 0)};
    const int64_t symbols[] = {probe == Probe::read ? 1 : 0, is_wide ? 1 : 0, amount};
    const auto start = std::chrono::steady_clock::now();
    kernel_->launch(region_, {.size = sizeof(graft_launch),
                              .stream = stream_.handle(),
                              .buffer_count = std::size(buffers),
                              .buffers = buffers,
                              .symbol_count = std::size(symbols),
                              .symbols = symbols,
                              .tasks = tasks_});
    stream_.record().wait();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  /// Whatever else the machine does can only slow a probe down.
  double best_seconds(Probe probe, int64_t amount, int attempts) const {
    double least = seconds(probe, false, amount);
    for (int attempt = 1; attempt < attempts; ++attempt)
      least = std::min(least, seconds(probe, attempt % 2 == 1, amount));
    return least;
  }

  Device& device_;
  Graph graph_;
  Region region_;
  int64_t tasks_ = 0;
  std::shared_ptr<const Kernel> kernel_;
  Buffer floats_, sums_;
  Stream stream_;
};

}  // namespace

Limits find_limits(Device& device, KernelCache& cache) {
  const auto& providers = device.providers();
  if (const auto generated = std::ranges::find_if(providers, &Provider::target);
      generated != providers.end()) {
    try {
      const Progress progress(sformat("measuring the limits of {}", device.name()));
      const Prober prober(**generated, cache);
      return {Limits::Source::measured, prober.flops(), prober.bytes()};
    } catch (const Error& error) {
      warn(sformat("cannot measure the limits of '{}': {}", device.name(), error.what()));
    }
  }
  const graft_speeds& speeds = device.description().speeds;
  if (speeds.flops <= 0 || speeds.memory_bytes <= 0) return {};
  return {Limits::Source::declared, speeds.flops, speeds.memory_bytes};
}

}  // namespace graft
